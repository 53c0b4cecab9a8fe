-- Every transaction that changes policies' state first raises this number. That locks the row, so
-- versions commit in order, and a replica that reads all above the last one it saw misses nothing.
CREATE TABLE state_version (version BIGINT NOT NULL);
INSERT INTO state_version VALUES (0);

-- A value has 0 for `seconds` and `replica`. A count has a row for each process that added to it.
-- Keys and values are bytes, since PostgreSQL's text cannot hold a NUL.
CREATE TABLE state (
    scope TEXT NOT NULL,
    name BYTEA NOT NULL,
    seconds BIGINT NOT NULL,
    replica BIGINT NOT NULL,
    value BYTEA,
    amount DOUBLE PRECISION NOT NULL,
    changed BIGINT NOT NULL,
    expires BIGINT NOT NULL,
    version BIGINT NOT NULL,
    PRIMARY KEY (scope, name, seconds, replica)
);
CREATE INDEX state_by_version ON state (version);

-- The values behind `outcomes`. `subject` is a hash of what each is about, so that a repeat replaces it.
CREATE TABLE observations (
    scope TEXT NOT NULL,
    subject BIGINT NOT NULL,
    label TEXT NOT NULL,
    metric TEXT NOT NULL,
    value DOUBLE PRECISION NOT NULL,
    at BIGINT NOT NULL,
    version BIGINT NOT NULL,
    PRIMARY KEY (scope, subject)
);
CREATE INDEX observations_by_version ON observations (version);

-- What operators have cleared, for the replicas that still hold it. With no `name`, the whole scope.
CREATE TABLE state_clears (
    version BIGINT PRIMARY KEY,
    scope TEXT NOT NULL,
    name BYTEA,
    at BIGINT NOT NULL
);

-- The labels that plans gave a request, by the ids that feedback may name.
CREATE TABLE labels (
    request TEXT NOT NULL,
    position BIGINT NOT NULL,
    scope TEXT NOT NULL,
    label TEXT NOT NULL,
    caller TEXT NOT NULL,
    context TEXT,
    task TEXT,
    unit TEXT,
    PRIMARY KEY (request, position)
);
CREATE INDEX labels_by_context ON labels (context) WHERE context IS NOT NULL;
CREATE INDEX labels_by_task ON labels (task) WHERE task IS NOT NULL;
CREATE INDEX labels_by_unit ON labels (unit) WHERE unit IS NOT NULL;
