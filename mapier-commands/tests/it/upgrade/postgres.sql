-- A ledger of format 1, as release 0.1.0 left it when it was killed. The JSON file of the same name
-- has what that release and its sandbox said about it.
-- Its schema's name and all but one of the 64 rows of its change feed were left out.
CREATE TABLE mapier_accounts (
    "position" bigint NOT NULL,
    key text NOT NULL COLLATE pg_catalog."C",
    list text COLLATE pg_catalog."C",
    rank bigint NOT NULL,
    value text NOT NULL
);
ALTER TABLE mapier_accounts ALTER COLUMN "position" ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME mapier_accounts_position_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE mapier_commands (
    "position" bigint NOT NULL,
    key text NOT NULL COLLATE pg_catalog."C",
    list text COLLATE pg_catalog."C",
    rank bigint NOT NULL,
    value text NOT NULL
);
ALTER TABLE mapier_commands ALTER COLUMN "position" ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME mapier_commands_position_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE mapier_entries (
    "position" bigint NOT NULL,
    key text NOT NULL COLLATE pg_catalog."C",
    list text COLLATE pg_catalog."C",
    rank bigint NOT NULL,
    value text NOT NULL
);
ALTER TABLE mapier_entries ALTER COLUMN "position" ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME mapier_entries_position_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE mapier_items (
    "position" bigint NOT NULL,
    key text NOT NULL COLLATE pg_catalog."C",
    list text COLLATE pg_catalog."C",
    rank bigint NOT NULL,
    value text NOT NULL
);
ALTER TABLE mapier_items ALTER COLUMN "position" ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME mapier_items_position_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE mapier_meta (
    "position" bigint NOT NULL,
    key text NOT NULL COLLATE pg_catalog."C",
    list text COLLATE pg_catalog."C",
    rank bigint NOT NULL,
    value text NOT NULL
);
ALTER TABLE mapier_meta ALTER COLUMN "position" ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME mapier_meta_position_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
INSERT INTO mapier_accounts OVERRIDING SYSTEM VALUE VALUES (1, '94822ad88a06', '86efeb9777bbcac3409b225525598949', 0, '{"id":"94822ad88a06","base_url":"http://127.0.0.1:35915","name":"shop","key_labels":["key-be8ebc3c76b8"],"rivals":["02e90d3dd709"]}');
INSERT INTO mapier_accounts OVERRIDING SYSTEM VALUE VALUES (3, '02e90d3dd709', '86efeb9777bbcac3409b225525598949', 0, '{"id":"02e90d3dd709","base_url":"http://127.0.0.1:35915","name":null,"key_labels":["key-56a6280d30fa"],"rivals":["94822ad88a06"]}');
INSERT INTO mapier_commands OVERRIDING SYSTEM VALUE VALUES (1, '94822ad88a06/76bd3146-b76b-4554-8acf-e4f9927f2de7', NULL, 0, '{"key":"of-shop"}');
INSERT INTO mapier_commands OVERRIDING SYSTEM VALUE VALUES (2, '02e90d3dd709/38742966-5b9f-4c7b-8088-79397c311ac2', NULL, 0, '{"key":"pruned"}');
INSERT INTO mapier_commands OVERRIDING SYSTEM VALUE VALUES (3, '02e90d3dd709/597ccdee-47c3-46e5-bdff-09f19e98af66', NULL, 0, '{"key":"done"}');
INSERT INTO mapier_commands OVERRIDING SYSTEM VALUE VALUES (4, '02e90d3dd709/ad3b09fe-894d-4710-b6d5-d1c473e6ba60', NULL, 0, '{"key":"größe/1#2"}');
INSERT INTO mapier_commands OVERRIDING SYSTEM VALUE VALUES (5, '02e90d3dd709/266b0557-1730-4458-b7c7-b546e1a46a39', NULL, 0, '{"key":"expired"}');
INSERT INTO mapier_commands OVERRIDING SYSTEM VALUE VALUES (6, '02e90d3dd709/5154918f-48a9-4d01-9bdf-30b4bad929cb', NULL, 0, '{"key":"ambiguous"}');
INSERT INTO mapier_commands OVERRIDING SYSTEM VALUE VALUES (7, '02e90d3dd709/e0bdec09-be67-4134-a820-d8d8568c0497', NULL, 0, '{"key":"retried"}');
INSERT INTO mapier_commands OVERRIDING SYSTEM VALUE VALUES (8, '02e90d3dd709/b559d0b3-f479-4f34-8243-cb77a67c10f6', NULL, 0, '{"key":"retried-twice"}');
INSERT INTO mapier_commands OVERRIDING SYSTEM VALUE VALUES (9, '02e90d3dd709/71442ee5-869b-44b4-b484-5e4115aa7579', NULL, 0, '{"key":"done-late"}');
INSERT INTO mapier_commands OVERRIDING SYSTEM VALUE VALUES (10, '02e90d3dd709/9df0191f-cd2b-4d41-9dda-5858ed62777d', NULL, 0, '{"key":"retry-open"}');
INSERT INTO mapier_commands OVERRIDING SYSTEM VALUE VALUES (11, '02e90d3dd709/b0f3be1a-7f0d-4481-8b63-fd8c3659068d', NULL, 0, '{"key":"retried.retry-406c1a7fc94b505497931b8ae42a056f"}');
INSERT INTO mapier_commands OVERRIDING SYSTEM VALUE VALUES (12, '02e90d3dd709/a7ef0cf8-e7dd-42dd-aba9-50ea7e058619', NULL, 0, '{"key":"retried-twice.retry-49411a8aea4453735220808c32c9cc55"}');
INSERT INTO mapier_commands OVERRIDING SYSTEM VALUE VALUES (13, '02e90d3dd709/186a934b-a4c6-4883-ae0b-9ea7bd134ba1', NULL, 0, '{"key":"retried-twice.retry-49411a8aea4453735220808c32c9.retry-ba1dc72e791f2bc92f79c53f69bdf51a"}');
INSERT INTO mapier_commands OVERRIDING SYSTEM VALUE VALUES (14, '02e90d3dd709/2fb63963-75f2-43fd-bd4b-628917a4a65d', NULL, 0, '{"key":"done-late.retry-b36d49cf8873e19932b9ca9c353343e5"}');
INSERT INTO mapier_commands OVERRIDING SYSTEM VALUE VALUES (15, '02e90d3dd709/1501a68b-2a2b-4b5d-a7eb-9f209f2fb9f0', NULL, 0, '{"key":"in-feed"}');
INSERT INTO mapier_commands OVERRIDING SYSTEM VALUE VALUES (16, '02e90d3dd709/f8502629-b9cc-4c93-b6ec-80d42f99d5df', NULL, 0, '{"key":"retry-open.retry-4abbed53f40ebe2e4cffbdc15343adbd"}');
INSERT INTO mapier_commands OVERRIDING SYSTEM VALUE VALUES (17, '02e90d3dd709/5a12fc54-7325-4e15-92ad-f4132a854d10', NULL, 0, '{"key":"queued"}');
INSERT INTO mapier_commands OVERRIDING SYSTEM VALUE VALUES (18, '02e90d3dd709/a78b4ed0-e026-4ab3-b13a-9f706033c7db', '02e90d3dd709/unmatched', 1, '{"unmatched":{"account":"02e90d3dd709","unit":1,"frames":{"current":"{\"commandId\":\"a78b4ed0-e026-4ab3-b13a-9f706033c7db\",\"logicalActionId\":\"attempted\",\"status\":\"succeeded\",\"errorCode\":null,\"conversationId\":\"to-attempted\",\"type\":\"message.send\",\"messageId\":\"f75df363-c6bf-449e-af27-e52aaaa57b6e\",\"externalId\":null,\"namePhoto\":null,\"projectId\":\"b0000000-0000-4000-8000-000000000002\",\"environment\":\"sandbox\",\"failureClass\":null}","received_at":1798887311874,"may_have_happened":true}}}');
INSERT INTO mapier_entries OVERRIDING SYSTEM VALUE VALUES (1, '94822ad88a06/of-shop', NULL, 0, '{"account":"94822ad88a06","key":"of-shop","kind":"message.send","digest":"122f7565f94fece1008cb7840ae1bec9","sequence":1,"recorded_at":1798887310292,"revision":1,"first_attempt_at":1798887310295,"queued":{"command_id":"76bd3146-b76b-4554-8acf-e4f9927f2de7","adopted":false,"at":1798887310298},"frames":{"received_at":1798887310309,"earlier":["9e3e9cc31fa8c05fd8000e616b32cfdc"],"may_have_happened":true},"closed":{"verdict":"done","advice":"never","at":1798887310309,"reason":"pruned"}}');
INSERT INTO mapier_entries OVERRIDING SYSTEM VALUE VALUES (5, '02e90d3dd709/pruned', NULL, 0, '{"account":"02e90d3dd709","key":"pruned","kind":"message.send","digest":"e1461edb4d9c3b71755f88f61de7a634","sequence":2,"recorded_at":1798887310319,"revision":1,"first_attempt_at":1798887310323,"queued":{"command_id":"38742966-5b9f-4c7b-8088-79397c311ac2","adopted":false,"at":1798887310328},"frames":{"received_at":1798887310339,"earlier":["a52cfd92472f36d234344f5991868393"],"may_have_happened":true},"closed":{"verdict":"done","advice":"never","at":1798887310339,"reason":"pruned"}}');
INSERT INTO mapier_entries OVERRIDING SYSTEM VALUE VALUES (11, '02e90d3dd709/done', NULL, 0, '{"account":"02e90d3dd709","key":"done","kind":"message.send","digest":"1173aa9db8dc5b43cc27469d10b999ec","sequence":3,"recorded_at":1798887310748,"revision":1,"conversation":"to-done","first_attempt_at":1798887310752,"queued":{"command_id":"597ccdee-47c3-46e5-bdff-09f19e98af66","adopted":false,"at":1798887310754},"frames":{"current":"{\"commandId\":\"597ccdee-47c3-46e5-bdff-09f19e98af66\",\"logicalActionId\":\"done\",\"status\":\"succeeded\",\"errorCode\":null,\"conversationId\":\"to-done\",\"type\":\"message.send\",\"messageId\":\"4f5f7849-255a-4165-8e02-8a9da9041aaa\",\"externalId\":null,\"namePhoto\":null,\"projectId\":\"b0000000-0000-4000-8000-000000000002\",\"environment\":\"sandbox\",\"failureClass\":null}","received_at":1798887310766,"may_have_happened":true},"closed":{"verdict":"done","advice":"never","at":1798887310766}}');
INSERT INTO mapier_entries OVERRIDING SYSTEM VALUE VALUES (15, '02e90d3dd709/größe/1#2', NULL, 0, '{"account":"02e90d3dd709","key":"größe/1#2","kind":"message.send","digest":"58b7cbb091c20194a027dd1c952a5ca9","sequence":4,"recorded_at":1798887310767,"revision":1,"conversation":"to-größe/1#2","first_attempt_at":1798887310769,"queued":{"command_id":"ad3b09fe-894d-4710-b6d5-d1c473e6ba60","adopted":false,"at":1798887310771},"frames":{"current":"{\"commandId\":\"ad3b09fe-894d-4710-b6d5-d1c473e6ba60\",\"logicalActionId\":\"key-e08d3abfee472c66b32b95e852430dda\",\"status\":\"succeeded\",\"errorCode\":null,\"conversationId\":\"to-größe/1#2\",\"type\":\"message.send\",\"messageId\":\"34018feb-9848-4a1b-b1c8-75f226ce374a\",\"externalId\":null,\"namePhoto\":null,\"projectId\":\"b0000000-0000-4000-8000-000000000002\",\"environment\":\"sandbox\",\"failureClass\":null}","received_at":1798887310782,"may_have_happened":true},"closed":{"verdict":"done","advice":"never","at":1798887310782}}');
INSERT INTO mapier_entries OVERRIDING SYSTEM VALUE VALUES (19, '02e90d3dd709/expired', NULL, 0, '{"account":"02e90d3dd709","key":"expired","kind":"message.send","digest":"af07444014476bda39f514b567b8823e","sequence":5,"recorded_at":1798887310785,"revision":1,"conversation":"to-expired","first_attempt_at":1798887310788,"queued":{"command_id":"266b0557-1730-4458-b7c7-b546e1a46a39","adopted":false,"at":1798887310789},"frames":{"current":"{\"commandId\":\"266b0557-1730-4458-b7c7-b546e1a46a39\",\"logicalActionId\":\"expired\",\"status\":\"expired\",\"errorCode\":null,\"conversationId\":\"to-expired\",\"type\":\"message.send\",\"messageId\":null,\"externalId\":null,\"namePhoto\":null,\"projectId\":\"b0000000-0000-4000-8000-000000000002\",\"environment\":\"sandbox\",\"failureClass\":null}","received_at":1798887310801,"may_have_happened":false},"closed":{"verdict":"not_done","advice":"worthwhile","at":1798887310801}}');
INSERT INTO mapier_entries OVERRIDING SYSTEM VALUE VALUES (23, '02e90d3dd709/ambiguous', NULL, 0, '{"account":"02e90d3dd709","key":"ambiguous","kind":"message.send","digest":"cfe2629edaf4ff9701b8ce034de6b0f3","sequence":6,"recorded_at":1798887310804,"revision":1,"conversation":"to-ambiguous","first_attempt_at":1798887310806,"queued":{"command_id":"5154918f-48a9-4d01-9bdf-30b4bad929cb","adopted":false,"at":1798887310807},"frames":{"current":"{\"commandId\":\"5154918f-48a9-4d01-9bdf-30b4bad929cb\",\"logicalActionId\":\"ambiguous\",\"status\":\"ambiguous\",\"errorCode\":\"outbound_echo_unconfirmed\",\"conversationId\":\"to-ambiguous\",\"type\":\"message.send\",\"messageId\":null,\"externalId\":null,\"namePhoto\":null,\"projectId\":\"b0000000-0000-4000-8000-000000000002\",\"environment\":\"sandbox\",\"failureClass\":null}","received_at":1798887310819,"may_have_happened":true},"closed":{"verdict":"unknown","advice":"never","at":1798887310819}}');
INSERT INTO mapier_entries OVERRIDING SYSTEM VALUE VALUES (27, '02e90d3dd709/refused', NULL, 0, '{"account":"02e90d3dd709","key":"refused","kind":"message.send","digest":"b38cc15f85e8b69b86beefbd159cf4fa","sequence":7,"recorded_at":1798887310821,"revision":1,"conversation":"to-refused","first_attempt_at":1798887310824,"frames":{"received_at":0,"may_have_happened":false},"closed":{"verdict":"not_done","advice":"futile","at":1798887310827,"reason":{"refused":{"status":422,"body":"{\"error\":{\"code\":\"invalid_payload\"}}"}}}}');
INSERT INTO mapier_entries OVERRIDING SYSTEM VALUE VALUES (30, '02e90d3dd709/retried', NULL, 0, '{"account":"02e90d3dd709","key":"retried","kind":"message.send","digest":"ca2187efef9acf7422fa1b36a1e7eb75","sequence":8,"recorded_at":1798887310829,"revision":1,"conversation":"to-retried","first_attempt_at":1798887310832,"queued":{"command_id":"e0bdec09-be67-4134-a820-d8d8568c0497","adopted":false,"at":1798887310834},"frames":{"current":"{\"commandId\":\"e0bdec09-be67-4134-a820-d8d8568c0497\",\"logicalActionId\":\"retried\",\"status\":\"expired\",\"errorCode\":null,\"conversationId\":\"to-retried\",\"type\":\"message.send\",\"messageId\":null,\"externalId\":null,\"namePhoto\":null,\"projectId\":\"b0000000-0000-4000-8000-000000000002\",\"environment\":\"sandbox\",\"failureClass\":null}","received_at":1798887310846,"may_have_happened":false},"closed":{"verdict":"not_done","advice":"worthwhile","at":1798887310846}}');
INSERT INTO mapier_entries OVERRIDING SYSTEM VALUE VALUES (34, '02e90d3dd709/retried-twice', NULL, 0, '{"account":"02e90d3dd709","key":"retried-twice","kind":"message.send","digest":"6917c71ba4c14328101c82594c80dff2","sequence":9,"recorded_at":1798887310847,"revision":1,"conversation":"to-retried-twice","first_attempt_at":1798887310849,"queued":{"command_id":"b559d0b3-f479-4f34-8243-cb77a67c10f6","adopted":false,"at":1798887310851},"frames":{"current":"{\"commandId\":\"b559d0b3-f479-4f34-8243-cb77a67c10f6\",\"logicalActionId\":\"retried-twice\",\"status\":\"expired\",\"errorCode\":null,\"conversationId\":\"to-retried-twice\",\"type\":\"message.send\",\"messageId\":null,\"externalId\":null,\"namePhoto\":null,\"projectId\":\"b0000000-0000-4000-8000-000000000002\",\"environment\":\"sandbox\",\"failureClass\":null}","received_at":1798887310863,"may_have_happened":false},"closed":{"verdict":"not_done","advice":"worthwhile","at":1798887310863}}');
INSERT INTO mapier_entries OVERRIDING SYSTEM VALUE VALUES (42, '02e90d3dd709/retry-open', NULL, 0, '{"account":"02e90d3dd709","key":"retry-open","kind":"message.send","digest":"4a5f485dabae45283566e56093e88ffe","sequence":11,"recorded_at":1798887310882,"revision":1,"conversation":"to-retry-open","first_attempt_at":1798887310885,"queued":{"command_id":"9df0191f-cd2b-4d41-9dda-5858ed62777d","adopted":false,"at":1798887310886},"frames":{"current":"{\"commandId\":\"9df0191f-cd2b-4d41-9dda-5858ed62777d\",\"logicalActionId\":\"retry-open\",\"status\":\"expired\",\"errorCode\":null,\"conversationId\":\"to-retry-open\",\"type\":\"message.send\",\"messageId\":null,\"externalId\":null,\"namePhoto\":null,\"projectId\":\"b0000000-0000-4000-8000-000000000002\",\"environment\":\"sandbox\",\"failureClass\":null}","received_at":1798887310898,"may_have_happened":false},"closed":{"verdict":"not_done","advice":"worthwhile","at":1798887310898}}');
INSERT INTO mapier_entries OVERRIDING SYSTEM VALUE VALUES (46, '02e90d3dd709/retried.retry-406c1a7fc94b505497931b8ae42a056f', NULL, 0, '{"account":"02e90d3dd709","key":"retried.retry-406c1a7fc94b505497931b8ae42a056f","kind":"message.send","digest":"ca2187efef9acf7422fa1b36a1e7eb75","sequence":12,"recorded_at":1798887310899,"revision":1,"conversation":"to-retried","retry_of":"retried","first_attempt_at":1798887310902,"queued":{"command_id":"b0f3be1a-7f0d-4481-8b63-fd8c3659068d","adopted":false,"at":1798887310904},"frames":{"current":"{\"commandId\":\"b0f3be1a-7f0d-4481-8b63-fd8c3659068d\",\"logicalActionId\":\"retried.retry-406c1a7fc94b505497931b8ae42a056f\",\"status\":\"succeeded\",\"errorCode\":null,\"conversationId\":\"to-retried\",\"type\":\"message.send\",\"messageId\":\"46783d8a-bf73-4180-b42c-3ac7cdb379bc\",\"externalId\":null,\"namePhoto\":null,\"projectId\":\"b0000000-0000-4000-8000-000000000002\",\"environment\":\"sandbox\",\"failureClass\":null}","received_at":1798887310914,"may_have_happened":true},"closed":{"verdict":"done","advice":"never","at":1798887310914}}');
INSERT INTO mapier_entries OVERRIDING SYSTEM VALUE VALUES (38, '02e90d3dd709/done-late', NULL, 0, '{"account":"02e90d3dd709","key":"done-late","kind":"message.send","digest":"b142173f3bc1dbd459d03221062d5292","sequence":10,"recorded_at":1798887310865,"revision":2,"conversation":"to-done-late","first_attempt_at":1798887310866,"queued":{"command_id":"71442ee5-869b-44b4-b484-5e4115aa7579","adopted":false,"at":1798887310868},"frames":{"current":"{\"commandId\":\"71442ee5-869b-44b4-b484-5e4115aa7579\",\"logicalActionId\":\"done-late\",\"status\":\"succeeded\",\"errorCode\":null,\"conversationId\":\"to-done-late\",\"type\":\"message.send\",\"messageId\":\"080d3681-073a-4066-ab44-14d3c28ff08e\",\"externalId\":null,\"namePhoto\":null,\"projectId\":\"b0000000-0000-4000-8000-000000000002\",\"environment\":\"sandbox\",\"failureClass\":null}","received_at":1798887310973,"earlier":["e6f2d78cfd6a1bdd2df14871744f901b"],"may_have_happened":true},"closed":{"verdict":"done","advice":"never","at":1798887310973}}');
INSERT INTO mapier_entries OVERRIDING SYSTEM VALUE VALUES (50, '02e90d3dd709/retried-twice.retry-49411a8aea4453735220808c32c9cc55', NULL, 0, '{"account":"02e90d3dd709","key":"retried-twice.retry-49411a8aea4453735220808c32c9cc55","kind":"message.send","digest":"6917c71ba4c14328101c82594c80dff2","sequence":13,"recorded_at":1798887310917,"revision":1,"conversation":"to-retried-twice","retry_of":"retried-twice","first_attempt_at":1798887310919,"queued":{"command_id":"a7ef0cf8-e7dd-42dd-aba9-50ea7e058619","adopted":false,"at":1798887310923},"frames":{"current":"{\"commandId\":\"a7ef0cf8-e7dd-42dd-aba9-50ea7e058619\",\"logicalActionId\":\"retried-twice.retry-49411a8aea4453735220808c32c9cc55\",\"status\":\"expired\",\"errorCode\":null,\"conversationId\":\"to-retried-twice\",\"type\":\"message.send\",\"messageId\":null,\"externalId\":null,\"namePhoto\":null,\"projectId\":\"b0000000-0000-4000-8000-000000000002\",\"environment\":\"sandbox\",\"failureClass\":null}","received_at":1798887310933,"may_have_happened":false},"closed":{"verdict":"not_done","advice":"worthwhile","at":1798887310933}}');
INSERT INTO mapier_entries OVERRIDING SYSTEM VALUE VALUES (54, '02e90d3dd709/retried-twice.retry-49411a8aea4453735220808c32c9.retry-ba1dc72e791f2bc92f79c53f69bdf51a', NULL, 0, '{"account":"02e90d3dd709","key":"retried-twice.retry-49411a8aea4453735220808c32c9.retry-ba1dc72e791f2bc92f79c53f69bdf51a","kind":"message.send","digest":"6917c71ba4c14328101c82594c80dff2","sequence":14,"recorded_at":1798887310936,"revision":1,"conversation":"to-retried-twice","retry_of":"retried-twice.retry-49411a8aea4453735220808c32c9cc55","first_attempt_at":1798887310938,"queued":{"command_id":"186a934b-a4c6-4883-ae0b-9ea7bd134ba1","adopted":false,"at":1798887310941},"frames":{"current":"{\"commandId\":\"186a934b-a4c6-4883-ae0b-9ea7bd134ba1\",\"logicalActionId\":\"retried-twice.retry-49411a8aea4453735220808c32c9.retry-ba1dc72e791f2bc92f79c53f69bdf51a\",\"status\":\"succeeded\",\"errorCode\":null,\"conversationId\":\"to-retried-twice\",\"type\":\"message.send\",\"messageId\":\"38e2d628-a565-47fc-8e61-e571ae1ec327\",\"externalId\":null,\"namePhoto\":null,\"projectId\":\"b0000000-0000-4000-8000-000000000002\",\"environment\":\"sandbox\",\"failureClass\":null}","received_at":1798887310953,"may_have_happened":true},"closed":{"verdict":"done","advice":"never","at":1798887310953}}');
INSERT INTO mapier_entries OVERRIDING SYSTEM VALUE VALUES (58, '02e90d3dd709/done-late.retry-b36d49cf8873e19932b9ca9c353343e5', NULL, 0, '{"account":"02e90d3dd709","key":"done-late.retry-b36d49cf8873e19932b9ca9c353343e5","kind":"message.send","digest":"b142173f3bc1dbd459d03221062d5292","sequence":15,"recorded_at":1798887310954,"revision":1,"conversation":"to-done-late","retry_of":"done-late","first_attempt_at":1798887310958,"queued":{"command_id":"2fb63963-75f2-43fd-bd4b-628917a4a65d","adopted":false,"at":1798887310960},"frames":{"current":"{\"commandId\":\"2fb63963-75f2-43fd-bd4b-628917a4a65d\",\"logicalActionId\":\"done-late.retry-b36d49cf8873e19932b9ca9c353343e5\",\"status\":\"expired\",\"errorCode\":null,\"conversationId\":\"to-done-late\",\"type\":\"message.send\",\"messageId\":null,\"externalId\":null,\"namePhoto\":null,\"projectId\":\"b0000000-0000-4000-8000-000000000002\",\"environment\":\"sandbox\",\"failureClass\":null}","received_at":1798887310971,"may_have_happened":false},"closed":{"verdict":"not_done","advice":"worthwhile","at":1798887310971}}');
INSERT INTO mapier_entries OVERRIDING SYSTEM VALUE VALUES (63, '02e90d3dd709/in-feed', NULL, 0, '{"account":"02e90d3dd709","key":"in-feed","kind":"message.send","digest":"c5f3aeb8049883d70c2d742d36e73dc3","sequence":16,"recorded_at":1798887311821,"revision":1,"conversation":"to-in-feed","first_attempt_at":1798887311823,"queued":{"command_id":"1501a68b-2a2b-4b5d-a7eb-9f209f2fb9f0","adopted":false,"at":1798887311825},"frames":{"current":"{\"commandId\":\"1501a68b-2a2b-4b5d-a7eb-9f209f2fb9f0\",\"logicalActionId\":\"in-feed\",\"status\":\"succeeded\",\"errorCode\":null,\"conversationId\":\"to-in-feed\",\"type\":\"message.send\",\"messageId\":\"55256c5f-b4ae-4add-8464-15b334134d52\",\"externalId\":null,\"namePhoto\":null,\"projectId\":\"b0000000-0000-4000-8000-000000000002\",\"environment\":\"sandbox\",\"failureClass\":null}","received_at":1798887311835,"may_have_happened":true},"closed":{"verdict":"done","advice":"never","at":1798887311835}}');
INSERT INTO mapier_entries OVERRIDING SYSTEM VALUE VALUES (67, '02e90d3dd709/retry-open.retry-4abbed53f40ebe2e4cffbdc15343adbd', '02e90d3dd709/open', 1152921504606846993, '{"account":"02e90d3dd709","key":"retry-open.retry-4abbed53f40ebe2e4cffbdc15343adbd","kind":"message.send","digest":"4a5f485dabae45283566e56093e88ffe","sequence":17,"recorded_at":1798887311841,"revision":0,"conversation":"to-retry-open","retry_of":"retry-open","owner":[194248275897014208,15],"first_attempt_at":1798887311843,"queued":{"command_id":"f8502629-b9cc-4c93-b6ec-80d42f99d5df","adopted":false,"at":1798887311847},"frames":{"received_at":0,"may_have_happened":false}}');
INSERT INTO mapier_entries OVERRIDING SYSTEM VALUE VALUES (70, '02e90d3dd709/queued', '02e90d3dd709/open', 1152921504606846994, '{"account":"02e90d3dd709","key":"queued","kind":"message.send","digest":"9e2b0a42d3ba7e58e71479139e642747","sequence":18,"recorded_at":1798887311849,"revision":0,"conversation":"to-queued","owner":[194248275897014208,16],"first_attempt_at":1798887311852,"queued":{"command_id":"5a12fc54-7325-4e15-92ad-f4132a854d10","adopted":false,"at":1798887311855},"frames":{"received_at":0,"may_have_happened":false}}');
INSERT INTO mapier_entries OVERRIDING SYSTEM VALUE VALUES (73, '02e90d3dd709/attempted', '02e90d3dd709/open', 1798887311861, '{"account":"02e90d3dd709","key":"attempted","kind":"message.send","digest":"edc6b25a17f00984975486e7d5dbb3c3","sequence":19,"recorded_at":1798887311859,"revision":0,"conversation":"to-attempted","body":"{\"payload\":{\"text\":\"attempted\"},\"target\":{\"conversationId\":\"to-attempted\",\"kind\":\"conversation\"}}","owner":[194248275897014208,17],"first_attempt_at":1798887311861,"in_flight":[[194248275897014208,17],1],"frames":{"received_at":0,"may_have_happened":false}}');
INSERT INTO mapier_entries OVERRIDING SYSTEM VALUE VALUES (75, '02e90d3dd709/waiting', '02e90d3dd709/open', 1152921504606846996, '{"account":"02e90d3dd709","key":"waiting","kind":"message.send","digest":"479f229c69b3bf14220b1d452cb6ba22","sequence":20,"recorded_at":1798887312263,"revision":0,"conversation":"to-attempted","body":"{\"payload\":{\"text\":\"waiting\"},\"target\":{\"conversationId\":\"to-attempted\",\"kind\":\"conversation\"}}","owner":[194248275897014208,18],"frames":{"received_at":0,"may_have_happened":false}}');
INSERT INTO mapier_items OVERRIDING SYSTEM VALUE VALUES (1, '02e90d3dd709/32b9c676b550/evt_698995db262df34b48bb98ef2ead26d4', 'finished', 1798887311386, '{"queue":"02e90d3dd709/32b9c676b550","id":"evt_698995db262df34b48bb98ef2ead26d4","stored_at":1798887311381,"changed_at":1798887311386,"tries":1,"state":"done","content":{"name":"","frame_id":null,"data":""}}');
INSERT INTO mapier_items OVERRIDING SYSTEM VALUE VALUES (2, '02e90d3dd709/f5322c206294/evt_698995db262df34b48bb98ef2ead26d4', 'finished', 1798887311391, '{"queue":"02e90d3dd709/f5322c206294","id":"evt_698995db262df34b48bb98ef2ead26d4","stored_at":1798887311381,"changed_at":1798887311391,"tries":1,"state":"done","content":{"name":"","frame_id":null,"data":""}}');
INSERT INTO mapier_items OVERRIDING SYSTEM VALUE VALUES (7, '02e90d3dd709/32b9c676b550/evt_b63c3f02e349b46b63509a4f06f6a27c', '02e90d3dd709/32b9c676b550/parked', 1798887311405, '{"queue":"02e90d3dd709/32b9c676b550","id":"evt_b63c3f02e349b46b63509a4f06f6a27c","stored_at":1798887311393,"changed_at":1798887311405,"tries":2,"state":"parked","content":{"name":"message","frame_id":"3c70f0c7-b45a-47d9-b6b2-7cf8b34abb00","data":"{\"externalId\":\"2e67a7e4-802c-4da6-99de-cacbac4d7d0f\",\"conversationId\":\"ann\",\"text\":\"parked\"}"}}');
INSERT INTO mapier_items OVERRIDING SYSTEM VALUE VALUES (14, '02e90d3dd709/32b9c676b550/evt_7b5903577683c840c4f8358c53a461da', '02e90d3dd709/32b9c676b550/leased', 1798887371407, '{"queue":"02e90d3dd709/32b9c676b550","id":"evt_7b5903577683c840c4f8358c53a461da","stored_at":1798887311405,"changed_at":1798887311407,"tries":1,"state":{"leased":{"to":[194248275897014208,7],"until":1798887371407}},"content":{"name":"message","frame_id":"35c79c1d-4033-4b58-957d-e773e31fe940","data":"{\"externalId\":\"58bbac09-b658-4b76-9f3a-503dc83f9406\",\"conversationId\":\"ann\",\"text\":\"leased\"}"}}');
INSERT INTO mapier_items OVERRIDING SYSTEM VALUE VALUES (17, '02e90d3dd709/32b9c676b550/evt_7b67c0efafbd999a6624054ddd8cc39e', '02e90d3dd709/32b9c676b550/waiting', 1798887311409, '{"queue":"02e90d3dd709/32b9c676b550","id":"evt_7b67c0efafbd999a6624054ddd8cc39e","stored_at":1798887311409,"changed_at":1798887311409,"tries":0,"state":{"waiting":{"until":1798887311409}},"content":{"name":"message","frame_id":"108cef4b-67d7-49d5-9ab7-0e65d02066c5","data":"{\"externalId\":\"6f26e7f0-392f-498f-896f-a2147e28ce40\",\"conversationId\":\"bob\",\"text\":\"waiting\"}"}}');
INSERT INTO mapier_items OVERRIDING SYSTEM VALUE VALUES (8, '02e90d3dd709/f5322c206294/evt_b63c3f02e349b46b63509a4f06f6a27c', '02e90d3dd709/f5322c206294/waiting', 1798887311814, '{"queue":"02e90d3dd709/f5322c206294","id":"evt_b63c3f02e349b46b63509a4f06f6a27c","stored_at":1798887311393,"changed_at":1798887311814,"tries":1,"state":{"waiting":{"until":1798887311814}},"content":{"name":"message","frame_id":"3c70f0c7-b45a-47d9-b6b2-7cf8b34abb00","data":"{\"externalId\":\"2e67a7e4-802c-4da6-99de-cacbac4d7d0f\",\"conversationId\":\"ann\",\"text\":\"parked\"}"}}');
INSERT INTO mapier_items OVERRIDING SYSTEM VALUE VALUES (15, '02e90d3dd709/f5322c206294/evt_7b5903577683c840c4f8358c53a461da', '02e90d3dd709/f5322c206294/waiting', 1798887311816, '{"queue":"02e90d3dd709/f5322c206294","id":"evt_7b5903577683c840c4f8358c53a461da","stored_at":1798887311405,"changed_at":1798887311816,"tries":1,"state":{"waiting":{"until":1798887311816}},"content":{"name":"message","frame_id":"35c79c1d-4033-4b58-957d-e773e31fe940","data":"{\"externalId\":\"58bbac09-b658-4b76-9f3a-503dc83f9406\",\"conversationId\":\"ann\",\"text\":\"leased\"}"}}');
INSERT INTO mapier_items OVERRIDING SYSTEM VALUE VALUES (18, '02e90d3dd709/f5322c206294/evt_7b67c0efafbd999a6624054ddd8cc39e', '02e90d3dd709/f5322c206294/waiting', 1798887311819, '{"queue":"02e90d3dd709/f5322c206294","id":"evt_7b67c0efafbd999a6624054ddd8cc39e","stored_at":1798887311409,"changed_at":1798887311819,"tries":1,"state":{"waiting":{"until":1798887311819}},"content":{"name":"message","frame_id":"108cef4b-67d7-49d5-9ab7-0e65d02066c5","data":"{\"externalId\":\"6f26e7f0-392f-498f-896f-a2147e28ce40\",\"conversationId\":\"bob\",\"text\":\"waiting\"}"}}');
INSERT INTO mapier_items OVERRIDING SYSTEM VALUE VALUES (25, '02e90d3dd709/114c76caadc5/evt_4bcaa57e4ac28fd0fbba14969505194c', '02e90d3dd709/114c76caadc5/waiting', 1798887311839, '{"queue":"02e90d3dd709/114c76caadc5","id":"evt_4bcaa57e4ac28fd0fbba14969505194c","stored_at":1798887311835,"changed_at":1798887311839,"tries":1,"state":{"waiting":{"until":1798887311839}},"content":{"name":"02e90d3dd709/in-feed","frame_id":null,"data":"{\"account\":\"02e90d3dd709\",\"key\":\"in-feed\",\"kind\":\"message.send\",\"digest\":\"c5f3aeb8049883d70c2d742d36e73dc3\",\"sequence\":16,\"recorded_at\":1798887311821,\"revision\":1,\"conversation\":\"to-in-feed\",\"first_attempt_at\":1798887311823,\"queued\":{\"command_id\":\"1501a68b-2a2b-4b5d-a7eb-9f209f2fb9f0\",\"adopted\":false,\"at\":1798887311825},\"frames\":{\"current\":\"{\\\"commandId\\\":\\\"1501a68b-2a2b-4b5d-a7eb-9f209f2fb9f0\\\",\\\"logicalActionId\\\":\\\"in-feed\\\",\\\"status\\\":\\\"succeeded\\\",\\\"errorCode\\\":null,\\\"conversationId\\\":\\\"to-in-feed\\\",\\\"type\\\":\\\"message.send\\\",\\\"messageId\\\":\\\"55256c5f-b4ae-4add-8464-15b334134d52\\\",\\\"externalId\\\":null,\\\"namePhoto\\\":null,\\\"projectId\\\":\\\"b0000000-0000-4000-8000-000000000002\\\",\\\"environment\\\":\\\"sandbox\\\",\\\"failureClass\\\":null}\",\"received_at\":1798887311835,\"may_have_happened\":true},\"closed\":{\"verdict\":\"done\",\"advice\":\"never\",\"at\":1798887311835}}"}}');
INSERT INTO mapier_meta OVERRIDING SYSTEM VALUE VALUES (1, 'format', NULL, 0, '1');
INSERT INTO mapier_meta OVERRIDING SYSTEM VALUE VALUES (3, 'news/1', NULL, 0, '{"entries":["02e90d3dd709/in-feed"],"crew":false,"queues":true}');
INSERT INTO mapier_meta OVERRIDING SYSTEM VALUE VALUES (2, '94822ad88a06/crew', NULL, 0, '{"members":[],"departures":1,"coverage":[[1798887310288,1798887310310]],"subscriptions":[]}');
INSERT INTO mapier_meta OVERRIDING SYSTEM VALUE VALUES (8, 'sequence', NULL, 0, '20');
INSERT INTO mapier_meta OVERRIDING SYSTEM VALUE VALUES (4, 'revision', NULL, 0, '71');
INSERT INTO mapier_meta OVERRIDING SYSTEM VALUE VALUES (18, '02e90d3dd709/crew', NULL, 0, '{"members":[{"id":194248275897014208,"seen_at":1798887311378,"leased_at":1798887311378,"up":{"since":1798887310318,"newest":1798887310318},"topics":[{"queue":"verdicts","source":"verdicts"},{"queue":"inbox","source":"messages"},{"queue":"events-0f440f6af26f7b63203a9d4507f7b7da","source":{"events":["message"]}}]}],"departures":0,"coverage":[],"subscriptions":[[{"queue":"verdicts","source":"verdicts"},1798887311378],[{"queue":"inbox","source":"messages"},1798887311378],[{"queue":"events-0f440f6af26f7b63203a9d4507f7b7da","source":{"events":["message"]}},1798887311378]]}');
INSERT INTO mapier_meta OVERRIDING SYSTEM VALUE VALUES (171, '02e90d3dd709/unmatched', NULL, 0, '1');
SELECT pg_catalog.setval('mapier_accounts_position_seq', 3, true);
SELECT pg_catalog.setval('mapier_commands_position_seq', 18, true);
SELECT pg_catalog.setval('mapier_entries_position_seq', 75, true);
SELECT pg_catalog.setval('mapier_items_position_seq', 27, true);
SELECT pg_catalog.setval('mapier_meta_position_seq', 172, true);
ALTER TABLE ONLY mapier_accounts
    ADD CONSTRAINT mapier_accounts_key_key UNIQUE (key);
ALTER TABLE ONLY mapier_accounts
    ADD CONSTRAINT mapier_accounts_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY mapier_commands
    ADD CONSTRAINT mapier_commands_key_key UNIQUE (key);
ALTER TABLE ONLY mapier_commands
    ADD CONSTRAINT mapier_commands_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY mapier_entries
    ADD CONSTRAINT mapier_entries_key_key UNIQUE (key);
ALTER TABLE ONLY mapier_entries
    ADD CONSTRAINT mapier_entries_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY mapier_items
    ADD CONSTRAINT mapier_items_key_key UNIQUE (key);
ALTER TABLE ONLY mapier_items
    ADD CONSTRAINT mapier_items_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY mapier_meta
    ADD CONSTRAINT mapier_meta_key_key UNIQUE (key);
ALTER TABLE ONLY mapier_meta
    ADD CONSTRAINT mapier_meta_pkey PRIMARY KEY ("position");
CREATE INDEX mapier_accounts_lists ON mapier_accounts USING btree (list, rank, "position") WHERE (list IS NOT NULL);
CREATE INDEX mapier_commands_lists ON mapier_commands USING btree (list, rank, "position") WHERE (list IS NOT NULL);
CREATE INDEX mapier_entries_lists ON mapier_entries USING btree (list, rank, "position") WHERE (list IS NOT NULL);
CREATE INDEX mapier_items_lists ON mapier_items USING btree (list, rank, "position") WHERE (list IS NOT NULL);
CREATE INDEX mapier_meta_lists ON mapier_meta USING btree (list, rank, "position") WHERE (list IS NOT NULL);
