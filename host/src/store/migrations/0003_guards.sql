-- What each guard was told, for replay, compressed.
ALTER TABLE decisions ADD COLUMN packed_guards BYTEA;
