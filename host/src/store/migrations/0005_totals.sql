-- A request's value for each segment, as JSON.
ALTER TABLE bindings ADD COLUMN segments TEXT;
CREATE INDEX feedback_by_request ON feedback (request);

-- The requests whose rows a transaction has changed, with spaces between them, until the totals count that.
CREATE TABLE changes (id TEXT PRIMARY KEY, requests TEXT NOT NULL);

-- Every transaction that changes totals first raises this number from the one that it had read.
CREATE TABLE totals_version (version BIGINT NOT NULL);
INSERT INTO totals_version VALUES (0);

-- `name` starts with a hash of the experiment and the phase, and a letter for what it names: the
-- phase's totals, or a unit, a request, a task or a piece of feedback as the totals count it.
-- A measured request also has its latency, and a hash of its phase and arm in `series`.
CREATE TABLE totals (
    name BYTEA PRIMARY KEY,
    value BYTEA NOT NULL,
    series BIGINT,
    latency_us BIGINT
);
CREATE INDEX totals_by_latency ON totals (series, latency_us) WHERE latency_us IS NOT NULL;

-- An experiment's steps, stops and promotions, numbered from 0 with no gaps.
CREATE TABLE experiment_events (
    experiment TEXT NOT NULL,
    position BIGINT NOT NULL,
    event TEXT NOT NULL,
    -- When it is next to be sent to the webhook, if it is.
    send_at BIGINT,
    PRIMARY KEY (experiment, position)
);
ALTER TABLE experiments ADD COLUMN keeps_decisions BIGINT NOT NULL DEFAULT 1;

-- What a decision is found by. Ids are hashed, which keeps their indexes small.
ALTER TABLE decisions ADD COLUMN message BIGINT;
ALTER TABLE decisions ADD COLUMN task BIGINT;
ALTER TABLE decisions ADD COLUMN context BIGINT;
ALTER TABLE decisions ADD COLUMN unit TEXT;
ALTER TABLE decisions ADD COLUMN caller TEXT;
ALTER TABLE decisions ADD COLUMN arm TEXT;
ALTER TABLE decisions ADD COLUMN error TEXT;
CREATE INDEX decisions_by_message ON decisions (message) WHERE message IS NOT NULL;
CREATE INDEX decisions_by_task ON decisions (task) WHERE task IS NOT NULL;
CREATE INDEX decisions_by_context ON decisions (context) WHERE context IS NOT NULL;
CREATE INDEX decisions_by_unit ON decisions (unit) WHERE unit IS NOT NULL;

-- The tables whose earlier rows have yet to be read for all of the above, from `after` up to `until`.
CREATE TABLE backfills (name TEXT PRIMARY KEY, after TEXT NOT NULL, until TEXT NOT NULL);
INSERT INTO backfills SELECT 'bindings', '', request FROM bindings ORDER BY request DESC LIMIT 1;
INSERT INTO backfills SELECT 'decisions', '', request FROM decisions ORDER BY request DESC LIMIT 1;
