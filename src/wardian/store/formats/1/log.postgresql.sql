CREATE EXTENSION IF NOT EXISTS vector;
CREATE TABLE wardian (format INTEGER NOT NULL);
INSERT INTO wardian VALUES (0);
CREATE TABLE owners (name TEXT PRIMARY KEY, seen TIMESTAMPTZ NOT NULL, lease INTERVAL NOT NULL);
CREATE FUNCTION unmet(requirement INTEGER) RETURNS VOID LANGUAGE plpgsql AS $$
BEGIN
    RAISE SQLSTATE 'WD001' USING MESSAGE = requirement;
END $$;
-- Room on each page for the row's next version, since every commit updates one.
ALTER TABLE sessions SET (fillfactor = 70);
