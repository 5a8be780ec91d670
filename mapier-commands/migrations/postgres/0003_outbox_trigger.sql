-- Wakes the workers when a row is inserted into the outbox. It stores nothing, so the format is still
-- 2: workers also poll, and a ledger works with or without it.

-- While this waits for an application's transaction, other inserts wait behind it.
SET LOCAL lock_timeout = '200ms';

-- It stays silent in the two cases in which NOTIFY would fail the application's transaction: a
-- transaction that has notified cannot be prepared for a two-phase commit, and a listener that does
-- not read fills the server's queue.
CREATE OR REPLACE FUNCTION mapier_notify() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('max_prepared_transactions') = '0' AND pg_notification_queue_usage() < 0.25 THEN
        PERFORM pg_notify('mapier_outbox_' || TG_RELID, '');
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER mapier_notify AFTER INSERT ON mapier_outbox
    FOR EACH STATEMENT EXECUTE FUNCTION mapier_notify();
