-- Format 2 of the ledger. `mapier_outbox` and `mapier_messages` are a stable interface; every other
-- relation belongs to the library. The SQLite file of the same name has the same relations.

-- Keeps the columns of format 1, so that a release which knows only that format reads the row
-- `format` and stops, instead of starting an empty ledger.
CREATE TABLE IF NOT EXISTS mapier_meta (
    position bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    key      text COLLATE "C" NOT NULL UNIQUE,
    list     text COLLATE "C",
    rank     bigint NOT NULL,
    value    text NOT NULL
);
INSERT INTO mapier_meta (key, rank, value) VALUES ('format', 0, '2')
ON CONFLICT (key) DO UPDATE SET value = excluded.value;

-- Called at the start of each transaction, because a newer release can upgrade a ledger in use.
CREATE FUNCTION mapier_require_format(expected text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE stored text := (SELECT value FROM mapier_meta WHERE key = 'format');
BEGIN
    IF stored IS DISTINCT FROM expected THEN
        RAISE 'its format is version %, and this release reads up to %', stored, expected
        USING ERRCODE = 'MP001';
    END IF;
END $$;

-- A worker that freezes in the middle of sending a statement keeps its locks, and no timeout of the
-- server ends that. So each write marks itself with a shared lock, and workers end those that stall.
CREATE FUNCTION mapier_end_stalled_writers() RETURNS void LANGUAGE plpgsql AS $$
DECLARE stalled int;
BEGIN
    FOR stalled IN
        SELECT pid FROM pg_stat_activity
        WHERE datname = current_database() AND usename = session_user AND xact_start IS NOT NULL
          AND wait_event IN ('ClientRead', 'ClientWrite') AND state_change < clock_timestamp() - interval '5 s'
    LOOP
        PERFORM pg_terminate_backend(pid) FROM pg_locks
        WHERE pid = stalled AND locktype = 'advisory' AND classid = 'mapier_meta'::regclass AND objid = 2;
    END LOOP;
EXCEPTION WHEN insufficient_privilege THEN NULL;
END $$;

-- A base URL, and a name or the hashes of its API keys.
CREATE TABLE mapier_accounts (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    base_url   text NOT NULL,
    number     bigint NOT NULL,  -- counts the accounts of a base URL, so that a race makes only one
    name       text,
    key_labels text NOT NULL,    -- separated by spaces, oldest first
    label      text NOT NULL,    -- what MAPIER_ACCOUNT must say: the name, or else the first hash
    UNIQUE (base_url, number)
);

-- One row for each idempotency key. A row is changed only if its `version` is the one that was read.
CREATE TABLE mapier_commands (
    id                bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    account           bigint NOT NULL,
    key               text COLLATE "C" NOT NULL,
    version           bigint NOT NULL,  -- random, and new with each write

    -- What was asked.
    type              text NOT NULL,
    digest            text NOT NULL,    -- of the type and the body
    conversation      text COLLATE "C",
    origin            text NOT NULL,    -- send, batch, or outbox (detached batches too)
    batch             text COLLATE "C",
    recorded_at       timestamptz NOT NULL,
    due_at            timestamptz NOT NULL,  -- with `id`, the order of sending
    send_by           timestamptz,

    -- Who works on it.
    owner             bigint,           -- a row of mapier_workers
    claim_group       text COLLATE "C", -- which workers take it while it has no owner
    order_group       text COLLATE "C", -- shared by the unposted commands that keep their order

    -- The try that answers for the key.
    stage             text NOT NULL,    -- waiting, attempted, queued or closed
    verdict           text COLLATE "C", -- done, not_done or unknown
    generation        bigint NOT NULL,  -- how often its key at Mapier was derived from `key`
    first_attempt_at  timestamptz,
    last_attempt_at   timestamptz,
    attempt           bigint,           -- the POST that has begun and not been heard of since
    in_doubt          boolean NOT NULL, -- whether a POST ended without proof either way
    command_id        text,
    adopted           boolean NOT NULL,
    queued_at         timestamptz,
    status            text,
    error_code        text,
    frame_received_at timestamptz,
    earlier_frames    text,             -- hashes, separated by spaces
    may_have_happened boolean NOT NULL, -- whether any frame said anything but "not done"
    advice            text,
    reason            text,
    reason_json       text,
    closed_at         timestamptz,

    revision          bigint NOT NULL,  -- counts the key's verdicts
    changes           bigint NOT NULL,  -- counts the row's writes, apart from claims
    tries             bigint NOT NULL,
    other_tries       text,             -- JSON; only a retry of a queued command has any
    frame             text,
    body              text,

    UNIQUE (key, account),
    CHECK ((stage = 'closed') = (verdict IS NOT NULL)),
    CHECK (verdict IS NULL OR owner IS NULL)
);
CREATE INDEX mapier_commands_by_time ON mapier_commands (recorded_at, id);
CREATE INDEX mapier_commands_by_conversation ON mapier_commands (conversation, recorded_at, id)
    WHERE conversation IS NOT NULL;
CREATE INDEX mapier_commands_by_batch ON mapier_commands (batch, recorded_at, id)
    WHERE batch IS NOT NULL;
CREATE INDEX mapier_commands_not_done ON mapier_commands (verdict, recorded_at, id)
    WHERE verdict IS NULL OR verdict <> 'done';
CREATE INDEX mapier_commands_owned ON mapier_commands (owner) WHERE owner IS NOT NULL;
CREATE INDEX mapier_commands_unowned ON mapier_commands (claim_group, account, due_at, id)
    WHERE owner IS NULL AND claim_group IS NOT NULL;
CREATE INDEX mapier_commands_in_order ON mapier_commands (order_group, due_at, id)
    WHERE order_group IS NOT NULL;

-- The open commands that may have reached Mapier, found without a look at those that wait.
CREATE VIEW mapier_under_way AS
SELECT account, stage, first_attempt_at FROM mapier_commands
WHERE owner IS NOT NULL AND stage <> 'waiting'
UNION ALL
SELECT account, stage, first_attempt_at FROM mapier_commands
WHERE owner IS NULL AND claim_group = 'recovery' AND stage <> 'waiting';

-- How many commands each batch has, so that showing its progress reads none of them. Triggers keep it
-- up to date. A batch's counts are the sums over its rows: one for each connection that has written
-- to it, so that no worker waits for another.
CREATE TABLE mapier_batches (
    account    bigint NOT NULL,
    batch      text COLLATE "C" NOT NULL,
    writer     bigint NOT NULL,
    total      bigint NOT NULL,
    done       bigint NOT NULL,
    not_done   bigint NOT NULL,
    unknown    bigint NOT NULL,
    changed_at timestamptz NOT NULL,
    PRIMARY KEY (account, batch, writer)
);

-- Runs once for a statement, however many commands that changes.
CREATE FUNCTION mapier_count_batches() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'INSERT' THEN
        INSERT INTO mapier_batches AS b
        SELECT account, batch, pg_backend_pid(), sum(step),
               sum(CASE verdict WHEN 'done' THEN step ELSE 0 END),
               sum(CASE verdict WHEN 'not_done' THEN step ELSE 0 END),
               sum(CASE verdict WHEN 'unknown' THEN step ELSE 0 END), max(coalesce(closed_at, recorded_at))
        FROM (SELECT 1 AS step, * FROM new_rows) changes
        WHERE batch IS NOT NULL GROUP BY account, batch
        ON CONFLICT (account, batch, writer) DO UPDATE SET total = b.total + excluded.total,
            done = b.done + excluded.done, not_done = b.not_done + excluded.not_done,
            unknown = b.unknown + excluded.unknown, changed_at = greatest(b.changed_at, excluded.changed_at);
    ELSE
        INSERT INTO mapier_batches AS b
        SELECT account, batch, pg_backend_pid(), sum(step),
               sum(CASE verdict WHEN 'done' THEN step ELSE 0 END),
               sum(CASE verdict WHEN 'not_done' THEN step ELSE 0 END),
               sum(CASE verdict WHEN 'unknown' THEN step ELSE 0 END), max(coalesce(closed_at, recorded_at))
        FROM (SELECT 1 AS step, * FROM new_rows UNION ALL SELECT -1, * FROM old_rows) changes
        WHERE batch IS NOT NULL GROUP BY account, batch
        HAVING sum(step) <> 0 OR count(verdict) > 0
        ON CONFLICT (account, batch, writer) DO UPDATE SET total = b.total + excluded.total,
            done = b.done + excluded.done, not_done = b.not_done + excluded.not_done,
            unknown = b.unknown + excluded.unknown, changed_at = greatest(b.changed_at, excluded.changed_at);
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER mapier_count_inserted AFTER INSERT ON mapier_commands
    REFERENCING NEW TABLE AS new_rows FOR EACH STATEMENT EXECUTE FUNCTION mapier_count_batches();
CREATE TRIGGER mapier_count_updated AFTER UPDATE ON mapier_commands
    REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows
    FOR EACH STATEMENT EXECUTE FUNCTION mapier_count_batches();

-- The id that Mapier gave to each try.
CREATE TABLE mapier_command_ids (
    command_id text COLLATE "C" NOT NULL,
    account    bigint NOT NULL,
    command    bigint NOT NULL,  -- a row of mapier_commands
    PRIMARY KEY (command_id, account)
);

-- The key under which each retry went to Mapier. It answers as the first key does.
CREATE TABLE mapier_retry_keys (
    retry_key text COLLATE "C" NOT NULL,
    account   bigint NOT NULL,
    key       text COLLATE "C" NOT NULL,
    PRIMARY KEY (retry_key, account)
);

-- When each batch was last cancelled. That also stops the rows which its run records later.
CREATE TABLE mapier_cancelled_batches (
    batch        text COLLATE "C" PRIMARY KEY,
    cancelled_at timestamptz NOT NULL
);

-- Settlements that are not in their command's row: its 202 may be still to come.
CREATE TABLE mapier_settlements (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    account     bigint NOT NULL,
    command_id  text COLLATE "C" NOT NULL,
    received_at timestamptz NOT NULL,
    stored_at   timestamptz NOT NULL,
    is_large    boolean NOT NULL,
    frame       text NOT NULL
);
CREATE INDEX mapier_settlements_by_command ON mapier_settlements (command_id);
CREATE INDEX mapier_settlements_large ON mapier_settlements (id) WHERE is_large;

-- A running client. The row is its lease, and says how much of the window it uses and wants.
CREATE TABLE mapier_workers (
    id            bigint PRIMARY KEY,
    account       bigint NOT NULL,
    seen_at       timestamptz NOT NULL,
    serves_outbox boolean NOT NULL,
    needs_lane    boolean NOT NULL,  -- whether it has no lane of its own, and is not leaving
    under_way     bigint NOT NULL,
    singles       bigint NOT NULL,   -- single messages that it could start now
    batch_rows    bigint NOT NULL,
    waiting_since timestamptz NOT NULL
);
CREATE INDEX mapier_workers_by_lease ON mapier_workers (account, seen_at);

-- The two places of an account whose holders keep lanes open for all its workers.
CREATE TABLE mapier_listeners (
    account     bigint NOT NULL,
    place       bigint NOT NULL CHECK (place IN (1, 2)),
    worker      bigint NOT NULL,
    since       timestamptz NOT NULL,
    heard_until timestamptz NOT NULL,  -- the lease: all that it heard before this is stored
    has_lane    boolean NOT NULL,
    is_leaving  boolean NOT NULL,
    PRIMARY KEY (account, place)
);

-- Times in which some worker had a lane up. A time that none covers is a gap.
CREATE TABLE mapier_coverage (
    id         bigint PRIMARY KEY,
    account    bigint NOT NULL,
    may_listen boolean NOT NULL,  -- false for the short spans of single sends
    started_at timestamptz NOT NULL,
    ended_at   timestamptz NOT NULL,
    is_open    boolean NOT NULL
);
CREATE INDEX mapier_coverage_by_end ON mapier_coverage (account, may_listen, ended_at);

-- What the workers of an account know about its line.
CREATE TABLE mapier_pace (
    account          bigint PRIMARY KEY,
    window_size      bigint NOT NULL,
    quickest_micros  bigint,
    quickest_since   timestamptz NOT NULL,
    measured_at      timestamptz NOT NULL,
    pause_cause      text,
    pause_is_of_line boolean NOT NULL,
    probes           bigint NOT NULL,
    wait_micros      bigint NOT NULL,  -- from pause_changed_at to the next probe
    pause_changed_at timestamptz NOT NULL
);

-- What a worker wants stored in a durable queue. A row outlives its worker.
CREATE TABLE mapier_subscriptions (
    account   bigint NOT NULL,
    queue     text COLLATE "C" NOT NULL,
    worker    bigint NOT NULL,
    source    text NOT NULL,  -- verdicts, messages, events or activity
    names     text,           -- JSON: the events to store, if not all
    order_by  text,           -- a JSON Pointer
    lapses_at timestamptz,  -- when storing ends, unless it is held again; null for never
    PRIMARY KEY (account, queue, worker)
);

-- The items of the durable queues. A finished one stays for a time, to make a copy known.
CREATE TABLE mapier_items (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    account     bigint NOT NULL,
    queue       text COLLATE "C" NOT NULL,
    fingerprint text COLLATE "C" NOT NULL,
    occurrence  bigint NOT NULL,  -- counts events that read the same and have no identity; else 0
    event_id    text NOT NULL,
    order_key   text COLLATE "C",
    state       text NOT NULL,    -- pending, parked or done
    stored_at   timestamptz NOT NULL,
    changed_at  timestamptz NOT NULL,
    due_at      timestamptz NOT NULL,  -- when it is next offered, which for a leased item ends the lease
    tries       bigint NOT NULL,
    worker      bigint,
    lease       bigint,
    kind        text NOT NULL,  -- event, verdict or gap
    name        text NOT NULL,
    frame_id    text,
    data        bytea NOT NULL,
    UNIQUE (account, fingerprint, occurrence, queue)
);
CREATE INDEX mapier_items_pending ON mapier_items (account, queue, due_at, id) WHERE state = 'pending';
CREATE INDEX mapier_items_in_order ON mapier_items (account, queue, order_key, id)
    WHERE state = 'pending' AND order_key IS NOT NULL;
CREATE INDEX mapier_items_leased ON mapier_items (lease) WHERE lease IS NOT NULL;
CREATE INDEX mapier_items_finished ON mapier_items (state, changed_at) WHERE state <> 'pending';
CREATE INDEX mapier_items_to_log ON mapier_items (account, id) WHERE state = 'pending' AND queue = 'log';

-- The counter of an account's event log. Whoever appends holds this row's lock until the commit, so
-- the numbers have no holes and are in the order of commits.
CREATE TABLE mapier_event_logs (
    account     bigint PRIMARY KEY,
    log         bigint NOT NULL,  -- random, to tell this log's ids from another's
    last_number bigint NOT NULL,
    held_at     timestamptz NOT NULL,  -- when a gateway last renewed it
    lapses_at   timestamptz NOT NULL
);

CREATE TABLE mapier_events (
    account    bigint NOT NULL,
    number     bigint NOT NULL,
    item       bigint NOT NULL,  -- the row of mapier_items that it came from
    stored_at  timestamptz NOT NULL,
    expires_at timestamptz NOT NULL,
    kind       text NOT NULL,
    name       text NOT NULL,
    frame_id   text,
    data       bytea NOT NULL,
    PRIMARY KEY (account, number)
);
CREATE INDEX mapier_events_by_expiry ON mapier_events (expires_at);

-- Applications insert here. A worker moves each row to mapier_commands, or says in `problem` why it
-- cannot. Only `key` is constrained, so that a bad message never fails the application's transaction.
CREATE TABLE mapier_outbox (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    key          text COLLATE "C" NOT NULL,
    conversation text COLLATE "C",
    text         text,
    type         text,
    body         text,
    account      text,
    batch        text COLLATE "C",
    send_after   timestamptz,
    send_by      timestamptz,
    recorded_at  timestamptz NOT NULL DEFAULT clock_timestamp(),
    cancelled    boolean NOT NULL DEFAULT false,
    problem      text
);
CREATE INDEX mapier_outbox_by_key ON mapier_outbox USING hash (key);
CREATE INDEX mapier_outbox_waiting ON mapier_outbox (id) WHERE problem IS NULL;

-- The account, and so the base URL, of the first worker that served the outbox.
CREATE TABLE mapier_outbox_binding (
    id      bigint PRIMARY KEY CHECK (id = 1),
    account bigint NOT NULL
);

CREATE VIEW mapier_messages AS
SELECT a.label AS account, c.key, c.type, c.conversation, c.batch, c.stage, c.verdict, c.status,
       c.error_code, c.reason, c.command_id, c.tries, c.recorded_at, c.closed_at
FROM mapier_commands c JOIN mapier_accounts a ON a.id = c.account
UNION ALL
SELECT coalesce(o.account, bound.label), o.key, coalesce(o.type, 'message.send'), o.conversation,
       o.batch, CASE WHEN o.problem IS NOT NULL OR o.cancelled THEN 'closed' ELSE 'waiting' END,
       CASE WHEN o.problem IS NOT NULL OR o.cancelled THEN 'not_done' END COLLATE "C", NULL,
       NULL, CASE WHEN o.cancelled THEN 'it was cancelled' ELSE o.problem END,
       NULL, 1, o.recorded_at, NULL
FROM mapier_outbox o
LEFT JOIN mapier_accounts bound ON bound.id = (SELECT account FROM mapier_outbox_binding)
WHERE o.id = (
    SELECT same.id FROM mapier_outbox same
    WHERE same.key = o.key AND same.account IS NOT DISTINCT FROM o.account
    ORDER BY same.problem IS NOT NULL, same.id LIMIT 1
) AND NOT EXISTS (
    SELECT 1 FROM mapier_commands c JOIN mapier_accounts a ON a.id = c.account
    WHERE c.key = o.key AND a.label = coalesce(o.account, bound.label, a.label)
      AND a.base_url = coalesce(bound.base_url, a.base_url)
);
