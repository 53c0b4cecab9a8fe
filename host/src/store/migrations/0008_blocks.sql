-- A log's records are kept in compressed blocks. `log` is 'decisions' or 'journal', `experiment` is
-- empty outside one, and `newest` and `oldest` are the records' times in milliseconds since 1970.
CREATE TABLE blocks (
    log TEXT NOT NULL,
    newest BIGINT NOT NULL,
    oldest BIGINT NOT NULL,
    experiment TEXT NOT NULL,
    id BIGINT NOT NULL,
    -- How often shadows agreed in it, as JSON.
    tallies TEXT,
    records BYTEA NOT NULL,
    PRIMARY KEY (log, newest, oldest, experiment, id)
);
CREATE INDEX blocks_with_tallies ON blocks (log) WHERE tallies IS NOT NULL;

-- Small blocks that have yet to be merged and indexed. Each has a higher `position` than all that
-- were there when it was written. `keys` has those of its records, in hex.
CREATE TABLE open_blocks (
    log TEXT NOT NULL,
    position BIGINT NOT NULL,
    id BIGINT NOT NULL,
    keys TEXT NOT NULL,
    tallies TEXT,
    records BYTEA NOT NULL,
    PRIMARY KEY (log, position, id)
);

-- The nodes of the trees that lead from a key to the blocks that have it, or to its latencies.
CREATE TABLE index_nodes (
    log TEXT NOT NULL,
    node BIGINT NOT NULL,
    experiment TEXT NOT NULL,
    id BIGINT NOT NULL,
    greatest BIGINT NOT NULL,
    entries BYTEA NOT NULL,
    PRIMARY KEY (log, node, experiment, id)
);

-- A message's recordings with the content that `capture` asked for.
CREATE TABLE captures (request TEXT PRIMARY KEY, recordings BYTEA NOT NULL);

-- The rows of `decisions`, `bindings` and `outcomes` are moved into blocks in the background.
UPDATE decisions SET unit = (SELECT unit FROM bindings WHERE bindings.request = decisions.request)
    WHERE unit IS NULL AND experiment IS NOT NULL;

-- Only tasks are listed by their caller.
CREATE INDEX tasks_by_caller ON owners (caller, used) WHERE kind = 'task';

-- What follows locks running replicas out of its tables, so it comes last and takes no time.
DROP INDEX owners_by_caller;
DROP INDEX decisions_shadowed;
DROP INDEX decisions_by_message;
DROP INDEX decisions_by_task;
DROP INDEX decisions_by_context;
DROP INDEX decisions_by_unit;
DROP INDEX bindings_by_phase;
DROP INDEX totals_by_latency;
DROP TABLE backfills;

-- A running replica of an earlier release goes on writing its rows, for which it needs `changes`.
-- It must not count them too, and cannot without this table.
ALTER TABLE totals_version RENAME TO checkpoint_version;
DELETE FROM changes;
