-- What messages have cost. `at` is in seconds since 1970, and a cost is `whole` plus `billionths`.
-- A replica writes each `batch` once. Old rows are merged by the quarter of an hour, under batch 0.
CREATE TABLE usage (
    at BIGINT NOT NULL,
    batch BIGINT NOT NULL,
    caller TEXT NOT NULL,
    agent TEXT NOT NULL,
    arm TEXT NOT NULL,
    messages BIGINT NOT NULL,
    whole BIGINT NOT NULL,
    billionths BIGINT NOT NULL,
    PRIMARY KEY (at, batch, caller, agent, arm)
);
CREATE INDEX usage_to_merge ON usage (at) WHERE batch <> 0;

-- The reported usage that has been charged so far for each task that has outlasted a call, as JSON.
CREATE TABLE charged_tasks (
    agent TEXT NOT NULL,
    task TEXT NOT NULL,
    at BIGINT NOT NULL,
    charged TEXT NOT NULL,
    PRIMARY KEY (agent, task)
);
CREATE INDEX charged_tasks_by_time ON charged_tasks (at);
