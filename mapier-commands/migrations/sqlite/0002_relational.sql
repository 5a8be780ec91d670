-- Format 2 of the ledger. `mapier_outbox` and `mapier_messages` are a stable interface; every other
-- relation belongs to the library. The PostgreSQL file of the same name has the same relations.
-- Times are Unix microseconds; in those two they are text in UTC.

-- Keeps the columns of format 1, so that a release which knows only that format reads the row
-- `format` and stops, instead of starting an empty ledger.
CREATE TABLE IF NOT EXISTS mapier_meta (
    position integer PRIMARY KEY,
    key      text NOT NULL UNIQUE,
    list     text,
    rank     integer NOT NULL,
    value    text NOT NULL
);
INSERT INTO mapier_meta (key, rank, value) VALUES ('format', 0, '2')
ON CONFLICT (key) DO UPDATE SET value = excluded.value;

-- A base URL, and a name or the hashes of its API keys.
CREATE TABLE mapier_accounts (
    id         integer PRIMARY KEY,
    base_url   text NOT NULL,
    number     integer NOT NULL,  -- counts the accounts of a base URL, so that a race makes only one
    name       text,
    key_labels text NOT NULL,  -- separated by spaces, oldest first
    label      text NOT NULL,  -- what MAPIER_ACCOUNT must say: the name, or else the first hash
    UNIQUE (base_url, number)
);

-- One row for each idempotency key. A row is changed only if its `version` is the one that was read.
CREATE TABLE mapier_commands (
    id                integer PRIMARY KEY,
    account           integer NOT NULL,
    key               text NOT NULL,
    version           integer NOT NULL,  -- random, and new with each write

    -- What was asked.
    type              text NOT NULL,
    digest            text NOT NULL,  -- of the type and the body
    conversation      text,
    origin            text NOT NULL,  -- send, batch, or outbox (detached batches too)
    batch             text,
    recorded_at       integer NOT NULL,
    due_at            integer NOT NULL,  -- with `id`, the order of sending
    send_by           integer,

    -- Who works on it.
    owner             integer,  -- a row of mapier_workers
    claim_group       text,  -- which workers take it while it has no owner
    order_group       text,  -- shared by the unposted commands that keep their order

    -- The try that answers for the key.
    stage             text NOT NULL,  -- waiting, attempted, queued or closed
    verdict           text,  -- done, not_done or unknown
    generation        integer NOT NULL,  -- how often its key at Mapier was derived from `key`
    first_attempt_at  integer,
    last_attempt_at   integer,
    attempt           integer,  -- the POST that has begun and not been heard of since
    in_doubt          boolean NOT NULL,  -- whether a POST ended without proof either way
    command_id        text,
    adopted           boolean NOT NULL,
    queued_at         integer,
    status            text,
    error_code        text,
    frame_received_at integer,
    earlier_frames    text,  -- hashes, separated by spaces
    may_have_happened boolean NOT NULL,  -- whether any frame said anything but "not done"
    advice            text,
    reason            text,
    reason_json       text,
    closed_at         integer,

    revision          integer NOT NULL,  -- counts the key's verdicts
    changes           integer NOT NULL,  -- counts the row's writes, apart from claims
    tries             integer NOT NULL,
    other_tries       text,  -- JSON; only a retry of a queued command has any
    frame             text,
    body              text,

    UNIQUE (key, account),
    CHECK ((stage = 'closed') = (verdict IS NOT NULL)),
    CHECK (verdict IS NULL OR owner IS NULL)
);
CREATE INDEX mapier_commands_by_time ON mapier_commands (recorded_at);
CREATE INDEX mapier_commands_by_conversation ON mapier_commands (conversation, recorded_at)
    WHERE conversation IS NOT NULL;
CREATE INDEX mapier_commands_by_batch ON mapier_commands (batch, recorded_at)
    WHERE batch IS NOT NULL;
CREATE INDEX mapier_commands_not_done ON mapier_commands (verdict, recorded_at)
    WHERE verdict IS NULL OR verdict <> 'done';
CREATE INDEX mapier_commands_owned ON mapier_commands (owner) WHERE owner IS NOT NULL;
CREATE INDEX mapier_commands_unowned ON mapier_commands (claim_group, account, due_at)
    WHERE owner IS NULL AND claim_group IS NOT NULL;
CREATE INDEX mapier_commands_in_order ON mapier_commands (order_group, due_at)
    WHERE order_group IS NOT NULL;

-- The open commands that may have reached Mapier, found without a look at those that wait.
CREATE VIEW mapier_under_way AS
SELECT account, stage, first_attempt_at FROM mapier_commands
WHERE owner IS NOT NULL AND stage <> 'waiting'
UNION ALL
SELECT account, stage, first_attempt_at FROM mapier_commands
WHERE owner IS NULL AND claim_group = 'recovery' AND stage <> 'waiting';

-- How many commands each batch has, so that showing its progress reads none of them. Triggers keep it
-- up to date. A batch's counts are the sums over its rows: one here, and several on PostgreSQL.
CREATE TABLE mapier_batches (
    account    integer NOT NULL,
    batch      text NOT NULL,
    writer     integer NOT NULL,
    total      integer NOT NULL,
    done       integer NOT NULL,
    not_done   integer NOT NULL,
    unknown    integer NOT NULL,
    changed_at integer NOT NULL,
    PRIMARY KEY (account, batch, writer)
) WITHOUT ROWID;

CREATE TRIGGER mapier_count_inserted AFTER INSERT ON mapier_commands WHEN new.batch IS NOT NULL
BEGIN
    INSERT INTO mapier_batches
    VALUES (new.account, new.batch, 0, 1, new.verdict IS 'done', new.verdict IS 'not_done',
            new.verdict IS 'unknown', coalesce(new.closed_at, new.recorded_at))
    ON CONFLICT (account, batch, writer) DO UPDATE SET total = total + 1, done = done + excluded.done,
        not_done = not_done + excluded.not_done, unknown = unknown + excluded.unknown,
        changed_at = max(changed_at, excluded.changed_at);
END;

CREATE TRIGGER mapier_count_updated AFTER UPDATE OF batch, verdict ON mapier_commands
WHEN new.batch IS NOT old.batch OR (new.batch IS NOT NULL AND new.verdict IS NOT old.verdict)
BEGIN
    UPDATE mapier_batches SET total = total - 1, done = done - (old.verdict IS 'done'),
        not_done = not_done - (old.verdict IS 'not_done'), unknown = unknown - (old.verdict IS 'unknown')
    WHERE account = old.account AND batch = old.batch;
    INSERT INTO mapier_batches
    SELECT new.account, new.batch, 0, 1, new.verdict IS 'done', new.verdict IS 'not_done',
           new.verdict IS 'unknown', coalesce(new.closed_at, new.recorded_at)
    WHERE new.batch IS NOT NULL
    ON CONFLICT (account, batch, writer) DO UPDATE SET total = total + 1, done = done + excluded.done,
        not_done = not_done + excluded.not_done, unknown = unknown + excluded.unknown,
        changed_at = max(changed_at, excluded.changed_at);
END;

-- The id that Mapier gave to each try.
CREATE TABLE mapier_command_ids (
    command_id text NOT NULL,
    account    integer NOT NULL,
    command    integer NOT NULL,  -- a row of mapier_commands
    PRIMARY KEY (command_id, account)
) WITHOUT ROWID;

-- The key under which each retry went to Mapier. It answers as the first key does.
CREATE TABLE mapier_retry_keys (
    retry_key text NOT NULL,
    account   integer NOT NULL,
    key       text NOT NULL,
    PRIMARY KEY (retry_key, account)
);

-- When each batch was last cancelled. That also stops the rows which its run records later.
CREATE TABLE mapier_cancelled_batches (
    batch        text PRIMARY KEY,
    cancelled_at integer NOT NULL
);

-- Settlements that are not in their command's row: its 202 may be still to come.
CREATE TABLE mapier_settlements (
    id          integer PRIMARY KEY AUTOINCREMENT,
    account     integer NOT NULL,
    command_id  text NOT NULL,
    received_at integer NOT NULL,
    stored_at   integer NOT NULL,
    is_large    boolean NOT NULL,
    frame       text NOT NULL
);
CREATE INDEX mapier_settlements_by_command ON mapier_settlements (command_id);
CREATE INDEX mapier_settlements_large ON mapier_settlements (id) WHERE is_large;

-- A running client. The row is its lease, and says how much of the window it uses and wants.
CREATE TABLE mapier_workers (
    id            integer PRIMARY KEY,
    account       integer NOT NULL,
    seen_at       integer NOT NULL,
    serves_outbox boolean NOT NULL,
    needs_lane    boolean NOT NULL,  -- whether it has no lane of its own, and is not leaving
    under_way     integer NOT NULL,
    singles       integer NOT NULL,  -- single messages that it could start now
    batch_rows    integer NOT NULL,
    waiting_since integer NOT NULL
);
CREATE INDEX mapier_workers_by_lease ON mapier_workers (account, seen_at);

-- The two places of an account whose holders keep lanes open for all its workers.
CREATE TABLE mapier_listeners (
    account     integer NOT NULL,
    place       integer NOT NULL CHECK (place IN (1, 2)),
    worker      integer NOT NULL,
    since       integer NOT NULL,
    heard_until integer NOT NULL,  -- the lease: all that it heard before this is stored
    has_lane    boolean NOT NULL,
    is_leaving  boolean NOT NULL,
    PRIMARY KEY (account, place)
);

-- Times in which some worker had a lane up. A time that none covers is a gap.
CREATE TABLE mapier_coverage (
    id         integer PRIMARY KEY,
    account    integer NOT NULL,
    may_listen boolean NOT NULL,  -- false for the short spans of single sends
    started_at integer NOT NULL,
    ended_at   integer NOT NULL,
    is_open    boolean NOT NULL
);
CREATE INDEX mapier_coverage_by_end ON mapier_coverage (account, may_listen, ended_at);

-- What the workers of an account know about its line.
CREATE TABLE mapier_pace (
    account          integer PRIMARY KEY,
    window_size      integer NOT NULL,
    quickest_micros  integer,
    quickest_since   integer NOT NULL,
    measured_at      integer NOT NULL,
    pause_cause      text,
    pause_is_of_line boolean NOT NULL,
    probes           integer NOT NULL,
    wait_micros      integer NOT NULL,  -- from pause_changed_at to the next probe
    pause_changed_at integer NOT NULL
);

-- What a worker wants stored in a durable queue. A row outlives its worker.
CREATE TABLE mapier_subscriptions (
    account   integer NOT NULL,
    queue     text NOT NULL,
    worker    integer NOT NULL,
    source    text NOT NULL,  -- verdicts, messages, events or activity
    names     text,  -- JSON: the events to store, if not all
    order_by  text,  -- a JSON Pointer
    lapses_at integer,  -- when storing ends, unless it is held again; null for never
    PRIMARY KEY (account, queue, worker)
);

-- The items of the durable queues. A finished one stays for a time, to make a copy known.
CREATE TABLE mapier_items (
    id          integer PRIMARY KEY AUTOINCREMENT,
    account     integer NOT NULL,
    queue       text NOT NULL,
    fingerprint text NOT NULL,
    occurrence  integer NOT NULL,  -- counts events that read the same and have no identity; else 0
    event_id    text NOT NULL,
    order_key   text,
    state       text NOT NULL,  -- pending, parked or done
    stored_at   integer NOT NULL,
    changed_at  integer NOT NULL,
    due_at      integer NOT NULL,  -- when it is next offered, which for a leased item ends the lease
    tries       integer NOT NULL,
    worker      integer,
    lease       integer,
    kind        text NOT NULL,  -- event, verdict or gap
    name        text NOT NULL,
    frame_id    text,
    data        blob NOT NULL,
    UNIQUE (account, fingerprint, occurrence, queue)
);
CREATE INDEX mapier_items_pending ON mapier_items (account, queue, due_at) WHERE state = 'pending';
CREATE INDEX mapier_items_in_order ON mapier_items (account, queue, order_key)
    WHERE state = 'pending' AND order_key IS NOT NULL;
CREATE INDEX mapier_items_leased ON mapier_items (lease) WHERE lease IS NOT NULL;
CREATE INDEX mapier_items_finished ON mapier_items (state, changed_at) WHERE state <> 'pending';
CREATE INDEX mapier_items_to_log ON mapier_items (account, id) WHERE state = 'pending' AND queue = 'log';

-- The counter of an account's event log. Whoever appends holds this row's lock until the commit, so
-- the numbers have no holes and are in the order of commits.
CREATE TABLE mapier_event_logs (
    account     integer PRIMARY KEY,
    log         integer NOT NULL,  -- random, to tell this log's ids from another's
    last_number integer NOT NULL,
    held_at     integer NOT NULL,  -- when a gateway last renewed it
    lapses_at   integer NOT NULL
);

CREATE TABLE mapier_events (
    account    integer NOT NULL,
    number     integer NOT NULL,
    item       integer NOT NULL,  -- the row of mapier_items that it came from
    stored_at  integer NOT NULL,
    expires_at integer NOT NULL,
    kind       text NOT NULL,
    name       text NOT NULL,
    frame_id   text,
    data       blob NOT NULL,
    PRIMARY KEY (account, number)
);
CREATE INDEX mapier_events_by_expiry ON mapier_events (expires_at);

-- Applications insert here. A worker moves each row to mapier_commands, or says in `problem` why it
-- cannot. Only `key` is constrained, so that a bad message never fails the application's transaction.
CREATE TABLE mapier_outbox (
    id           integer PRIMARY KEY AUTOINCREMENT,
    key          text NOT NULL,
    conversation text,
    text         text,
    type         text,
    body         text,
    account      text,
    batch        text,
    send_after   text,
    send_by      text,
    recorded_at  text NOT NULL DEFAULT (strftime('%Y-%m-%d %H:%M:%f', 'now')),
    cancelled    boolean NOT NULL DEFAULT false,
    problem      text
);
CREATE INDEX mapier_outbox_by_key ON mapier_outbox (key);
CREATE INDEX mapier_outbox_waiting ON mapier_outbox (id) WHERE problem IS NULL;

-- The account, and so the base URL, of the first worker that served the outbox.
CREATE TABLE mapier_outbox_binding (
    id      integer PRIMARY KEY CHECK (id = 1),
    account integer NOT NULL
);

CREATE VIEW mapier_messages AS
SELECT a.label AS account, c.key, c.type, c.conversation, c.batch, c.stage, c.verdict, c.status,
       c.error_code, c.reason, c.command_id, c.tries,
       strftime('%Y-%m-%d %H:%M:%f', c.recorded_at / 1e6, 'unixepoch') AS recorded_at,
       strftime('%Y-%m-%d %H:%M:%f', c.closed_at / 1e6, 'unixepoch') AS closed_at
FROM mapier_commands c JOIN mapier_accounts a ON a.id = c.account
UNION ALL
SELECT coalesce(o.account, bound.label), o.key, coalesce(o.type, 'message.send'), o.conversation,
       o.batch, CASE WHEN o.problem IS NOT NULL OR o.cancelled THEN 'closed' ELSE 'waiting' END,
       CASE WHEN o.problem IS NOT NULL OR o.cancelled THEN 'not_done' END, NULL,
       NULL, CASE WHEN o.cancelled THEN 'it was cancelled' ELSE o.problem END,
       NULL, 1, o.recorded_at, NULL
FROM mapier_outbox o
LEFT JOIN mapier_accounts bound ON bound.id = (SELECT account FROM mapier_outbox_binding)
WHERE o.id = (
    SELECT same.id FROM mapier_outbox same
    WHERE same.key = o.key AND same.account IS o.account
    ORDER BY same.problem IS NOT NULL, same.id LIMIT 1
) AND NOT EXISTS (
    SELECT 1 FROM mapier_commands c JOIN mapier_accounts a ON a.id = c.account
    WHERE c.key = o.key AND a.label = coalesce(o.account, bound.label, a.label)
      AND a.base_url = coalesce(bound.base_url, a.base_url)
);
