-- A ledger of format 1, as two finished and two killed runs left it. It must open in every later release.
BEGIN TRANSACTION;
CREATE TABLE mapier_accounts (
                position INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, list TEXT, rank INTEGER NOT NULL, value TEXT NOT NULL);
INSERT INTO "mapier_accounts" VALUES(1,'95285aeebda6','6877e739b4914fd4ae2ee0384ef7731a',0,'{"id":"95285aeebda6","base_url":"http://127.0.0.1:54872","name":null,"key_labels":["key-56a6280d30fa"],"rivals":[]}');
CREATE TABLE mapier_commands (
                position INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, list TEXT, rank INTEGER NOT NULL, value TEXT NOT NULL);
INSERT INTO "mapier_commands" VALUES(1,'95285aeebda6/cee9a488-b807-431a-b6a2-d1e31a5dfe03',NULL,0,'{"key":"done"}');
INSERT INTO "mapier_commands" VALUES(2,'95285aeebda6/5f960077-f6d5-4e0c-97ec-d86254de8b6a',NULL,0,'{"key":"queued"}');
INSERT INTO "mapier_commands" VALUES(3,'95285aeebda6/3118bb7c-0bd9-4522-badd-46910a6961ec','95285aeebda6/unmatched',1,'{"unmatched":{"account":"95285aeebda6","unit":1,"frames":{"current":"{\"commandId\":\"3118bb7c-0bd9-4522-badd-46910a6961ec\",\"logicalActionId\":\"attempted\",\"status\":\"succeeded\",\"errorCode\":null,\"conversationId\":\"c\",\"type\":\"message.send\",\"messageId\":\"636c666a-8658-42fd-b3c1-5d22ab5af9ba\",\"externalId\":null,\"namePhoto\":null,\"projectId\":\"b0000000-0000-4000-8000-000000000002\",\"environment\":\"sandbox\",\"failureClass\":null}","received_at":1798873800118,"may_have_happened":true}}}');
CREATE TABLE mapier_entries (
                position INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, list TEXT, rank INTEGER NOT NULL, value TEXT NOT NULL);
INSERT INTO "mapier_entries" VALUES(1,'95285aeebda6/done',NULL,0,'{"account":"95285aeebda6","key":"done","kind":"message.send","digest":"93ca31adf98b88a87178ebe2bce828b4","sequence":1,"recorded_at":1798873798467,"revision":1,"conversation":"c","first_attempt_at":1798873798475,"queued":{"command_id":"cee9a488-b807-431a-b6a2-d1e31a5dfe03","adopted":false,"at":1798873798482},"frames":{"current":"{\"commandId\":\"cee9a488-b807-431a-b6a2-d1e31a5dfe03\",\"logicalActionId\":\"done\",\"status\":\"succeeded\",\"errorCode\":null,\"conversationId\":\"c\",\"type\":\"message.send\",\"messageId\":\"54a1ce8b-65b9-463a-8692-2a81dffddfce\",\"externalId\":null,\"namePhoto\":null,\"projectId\":\"b0000000-0000-4000-8000-000000000002\",\"environment\":\"sandbox\",\"failureClass\":null}","received_at":1798873798493,"may_have_happened":true},"closed":{"verdict":"done","advice":"never","at":1798873798493}}');
INSERT INTO "mapier_entries" VALUES(2,'95285aeebda6/refused',NULL,0,'{"account":"95285aeebda6","key":"refused","kind":"message.send","digest":"93ca31adf98b88a87178ebe2bce828b4","sequence":2,"recorded_at":1798873798536,"revision":1,"conversation":"c","first_attempt_at":1798873798543,"frames":{"received_at":0,"may_have_happened":false},"closed":{"verdict":"not_done","advice":"futile","at":1798873798550,"reason":{"refused":{"status":422,"body":"{\"error\":{\"code\":\"invalid_payload\"}}"}}}}');
INSERT INTO "mapier_entries" VALUES(3,'95285aeebda6/queued','95285aeebda6/open',1152921504606846979,'{"account":"95285aeebda6","key":"queued","kind":"message.send","digest":"93ca31adf98b88a87178ebe2bce828b4","sequence":3,"recorded_at":1798873798602,"revision":0,"conversation":"c","owner":[2185319409420239579,0],"first_attempt_at":1798873798604,"queued":{"command_id":"5f960077-f6d5-4e0c-97ec-d86254de8b6a","adopted":false,"at":1798873798609},"frames":{"received_at":0,"may_have_happened":false}}');
INSERT INTO "mapier_entries" VALUES(4,'95285aeebda6/attempted','95285aeebda6/open',1798873800099,'{"account":"95285aeebda6","key":"attempted","kind":"message.send","digest":"93ca31adf98b88a87178ebe2bce828b4","sequence":4,"recorded_at":1798873800097,"revision":0,"conversation":"c","body":"{\"payload\":{\"text\":\"x\"},\"target\":{\"conversationId\":\"c\",\"kind\":\"conversation\"}}","owner":[3908215183676811291,0],"first_attempt_at":1798873800099,"in_flight":[[3908215183676811291,0],1],"frames":{"received_at":0,"may_have_happened":false}}');
CREATE TABLE mapier_items (
                position INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, list TEXT, rank INTEGER NOT NULL, value TEXT NOT NULL);
CREATE TABLE mapier_meta (
                position INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, list TEXT, rank INTEGER NOT NULL, value TEXT NOT NULL);
INSERT INTO "mapier_meta" VALUES(1,'format',NULL,0,'1');
INSERT INTO "mapier_meta" VALUES(2,'95285aeebda6/crew',NULL,0,'{"members":[{"id":3908215183676811291,"seen_at":1798873800097,"leased_at":1798873800097,"up":{"since":1798873800097,"newest":1798873800097},"topics":[]}],"departures":3,"coverage":[[1798873798468,1798873798496],[1798873798537,1798873798553],[1798873798589,1798873798599]],"subscriptions":[]}');
INSERT INTO "mapier_meta" VALUES(4,'revision',NULL,0,'18');
INSERT INTO "mapier_meta" VALUES(5,'sequence',NULL,0,'4');
INSERT INTO "mapier_meta" VALUES(23,'95285aeebda6/unmatched',NULL,0,'1');
CREATE INDEX mapier_meta_lists ON mapier_meta (list, rank) WHERE list IS NOT NULL;
CREATE INDEX mapier_accounts_lists ON mapier_accounts (list, rank) WHERE list IS NOT NULL;
CREATE INDEX mapier_entries_lists ON mapier_entries (list, rank) WHERE list IS NOT NULL;
CREATE INDEX mapier_commands_lists ON mapier_commands (list, rank) WHERE list IS NOT NULL;
CREATE INDEX mapier_items_lists ON mapier_items (list, rank) WHERE list IS NOT NULL;
COMMIT;
