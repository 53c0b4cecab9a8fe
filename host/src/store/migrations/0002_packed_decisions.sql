-- A new decision's record and recording, compressed. Its `record` is empty, and its `recording` null.
ALTER TABLE decisions ADD COLUMN packed_record BYTEA;
ALTER TABLE decisions ADD COLUMN packed_recording BYTEA;
