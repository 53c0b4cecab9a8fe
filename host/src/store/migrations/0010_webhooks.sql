-- The webhooks at the proxy that agents have been given. `id` is a hash of the secret in the URL.
-- `registration` and `task` are encrypted. `version` counts notifications, and `send_at` is null while none waits.
CREATE TABLE webhooks (
    id TEXT NOT NULL PRIMARY KEY,
    used BIGINT NOT NULL,
    version BIGINT NOT NULL,
    send_at BIGINT,
    waiting_bytes BIGINT NOT NULL,
    registration BYTEA NOT NULL,
    task BYTEA NOT NULL
);
CREATE INDEX webhooks_by_use ON webhooks (used);
CREATE INDEX webhooks_due ON webhooks (send_at) WHERE send_at IS NOT NULL;

-- The notifications that wait for callers' webhooks, encrypted.
CREATE TABLE notifications (
    webhook TEXT NOT NULL,
    position BIGINT NOT NULL,
    at BIGINT NOT NULL,
    bytes BIGINT NOT NULL,
    body BYTEA NOT NULL,
    PRIMARY KEY (webhook, position)
);
