-- One text serves SQLite and PostgreSQL. Times are microseconds since 1970.

-- What was decided for each message. Request ids sort by time.
CREATE TABLE decisions (
    request TEXT PRIMARY KEY,
    agent TEXT NOT NULL,
    experiment TEXT,
    policy TEXT,
    shadow TEXT,
    -- How the shadow's decision differed; empty when it agreed.
    difference TEXT,
    record TEXT NOT NULL,
    -- What the policy was told, for replay.
    recording TEXT
);
CREATE INDEX decisions_shadowed ON decisions (agent, policy, shadow, difference, request)
    WHERE shadow IS NOT NULL;

-- The ids that a reply revealed, and whom they belong to.
CREATE TABLE bindings (
    request TEXT PRIMARY KEY,
    at BIGINT NOT NULL,
    agent TEXT NOT NULL,
    context TEXT,
    task TEXT,
    experiment TEXT,
    phase TEXT,
    arm TEXT,
    unit TEXT,
    enrolment TEXT,
    -- Empty without [auth], here and in `owners`.
    caller TEXT NOT NULL
);
CREATE INDEX bindings_by_context ON bindings (context, at);
CREATE INDEX bindings_by_task ON bindings (task, at);
CREATE INDEX bindings_by_unit ON bindings (unit, at);
CREATE INDEX bindings_by_phase ON bindings (experiment, phase, at);

-- Whose a task or a context is and which agent has it, and what 0.1 callers call them.
CREATE TABLE owners (
    id TEXT NOT NULL,
    kind TEXT NOT NULL,
    agent TEXT NOT NULL,
    caller TEXT NOT NULL,
    context TEXT,
    -- The task and the context as the agent knows them, as JSON.
    ids TEXT NOT NULL,
    -- In a 0.1 caller's name for a task, its name for the context, as JSON.
    session TEXT NOT NULL,
    used BIGINT NOT NULL,
    PRIMARY KEY (id, kind, agent)
);
CREATE INDEX owners_by_caller ON owners (caller, kind, used);
CREATE INDEX owners_by_use ON owners (used);

CREATE TABLE outcomes (
    request TEXT PRIMARY KEY,
    failed BIGINT NOT NULL,
    abandoned BIGINT NOT NULL,
    used_fallback BIGINT NOT NULL,
    state TEXT,
    latency_us BIGINT NOT NULL,
    transcoding_us BIGINT NOT NULL,
    bytes_received BIGINT NOT NULL,
    bytes_forwarded BIGINT NOT NULL,
    bytes_replied BIGINT NOT NULL,
    profile TEXT NOT NULL
);

-- `subject` is the id that the feedback named, with its kind and caller, so that a repeat replaces it.
CREATE TABLE feedback (
    experiment TEXT NOT NULL,
    phase TEXT NOT NULL,
    subject TEXT NOT NULL,
    metric TEXT NOT NULL,
    request TEXT NOT NULL,
    value DOUBLE PRECISION NOT NULL,
    at BIGINT NOT NULL,
    PRIMARY KEY (experiment, phase, subject, metric)
);

CREATE TABLE phases (
    experiment TEXT NOT NULL,
    phase TEXT NOT NULL,
    started BIGINT NOT NULL,
    design TEXT NOT NULL,
    unrecorded BIGINT NOT NULL,
    PRIMARY KEY (experiment, phase)
);

-- Each replica that runs an experiment keeps moving `kept_until` on, by its own retention.
CREATE TABLE experiments (
    name TEXT PRIMARY KEY,
    kept_until BIGINT NOT NULL,
    resumed BIGINT NOT NULL
);

-- An empty `arm` stops the whole experiment.
CREATE TABLE stops (
    experiment TEXT NOT NULL,
    arm TEXT NOT NULL,
    reason TEXT NOT NULL,
    PRIMARY KEY (experiment, arm)
);

-- The cards that recordings name, each kept until its last decision has gone.
CREATE TABLE cards (
    digest TEXT PRIMARY KEY,
    card TEXT NOT NULL,
    last_request TEXT NOT NULL
);

CREATE TABLE components (
    sha256 TEXT PRIMARY KEY,
    bytes BYTEA NOT NULL
);

-- Pushes and rollbacks, numbered from 0 with no gaps.
CREATE TABLE policy_events (
    position BIGINT PRIMARY KEY,
    event TEXT NOT NULL
);

-- `card` is the digest of the card that was probed.
CREATE TABLE probes (
    agent TEXT NOT NULL,
    card TEXT NOT NULL,
    at BIGINT NOT NULL,
    report TEXT NOT NULL,
    PRIMARY KEY (agent, card)
);
