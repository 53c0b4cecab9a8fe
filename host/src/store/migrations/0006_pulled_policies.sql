-- For each policy that comes from a registry, the last version that served, and where it came from.
CREATE TABLE pulled_policies (name TEXT PRIMARY KEY, reference TEXT NOT NULL, bytes BYTEA NOT NULL);
