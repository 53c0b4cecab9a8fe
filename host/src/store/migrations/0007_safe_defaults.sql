-- Hashes of each context whose owner has expired, and of that caller, so that no other can claim it.
CREATE TABLE expired_contexts (id BIGINT NOT NULL, caller BIGINT NOT NULL, PRIMARY KEY (id, caller));

-- The last version of each file that has overridden a bundled policy.
CREATE TABLE overrides (name TEXT PRIMARY KEY, bytes BYTEA NOT NULL);

-- 1 if a decision's recordings hold captured content, and 0 if not. Older rows have to be read to tell.
ALTER TABLE decisions ADD COLUMN captured BIGINT;

-- A hash of the message that a value is for, so that it has one value under whichever ids it is rated.
ALTER TABLE observations ADD COLUMN message BIGINT;
