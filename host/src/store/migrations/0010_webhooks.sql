-- The webhooks at the proxy that agents have been given. `id` is a hash of the secret in the URL.
-- `registration` and `task` are encrypted. `version` counts notifications, and `send_at` is null while none waits.
-- At `check_at`, the agent is asked whether a post was lost. It is null once the task has ended.
CREATE TABLE webhooks (
    id TEXT NOT NULL PRIMARY KEY,
    used BIGINT NOT NULL,
    version BIGINT NOT NULL,
    send_at BIGINT,
    check_at BIGINT,
    waiting_bytes BIGINT NOT NULL,
    chunk_bytes BIGINT NOT NULL,
    registration BYTEA NOT NULL,
    task BYTEA NOT NULL
);
CREATE INDEX webhooks_by_use ON webhooks (used);
CREATE INDEX webhooks_due ON webhooks (send_at) WHERE send_at IS NOT NULL;
CREATE INDEX webhooks_open ON webhooks (check_at) WHERE check_at IS NOT NULL;

-- The chunks of artifacts that have been posted for a task that has not ended, encrypted. `artifact` is a hash of the id.
CREATE TABLE webhook_chunks (
    webhook TEXT NOT NULL REFERENCES webhooks (id) ON DELETE CASCADE,
    position BIGINT NOT NULL,
    artifact TEXT NOT NULL,
    body BYTEA NOT NULL,
    PRIMARY KEY (webhook, position)
);
CREATE INDEX webhook_chunks_by_artifact ON webhook_chunks (webhook, artifact);

-- The notifications that wait for callers' webhooks, encrypted.
CREATE TABLE notifications (
    webhook TEXT NOT NULL,
    position BIGINT NOT NULL,
    at BIGINT NOT NULL,
    bytes BIGINT NOT NULL,
    body BYTEA NOT NULL,
    PRIMARY KEY (webhook, position)
);
