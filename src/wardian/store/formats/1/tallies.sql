-- `observed` is what `updated` was when the run's events were last counted.
ALTER TABLE runs ADD COLUMN observed INTEGER NOT NULL DEFAULT 0;
CREATE INDEX runs_unobserved ON runs (user_id, started, n) WHERE observed != updated AND status != 'running';
CREATE TABLE counted (
    run TEXT NOT NULL, started INTEGER NOT NULL, user_id TEXT NOT NULL, seq INTEGER NOT NULL,
    PRIMARY KEY (run, started)
);
CREATE TABLE usage_requests (
    user_id TEXT NOT NULL, at INTEGER NOT NULL, model TEXT NOT NULL, requests INTEGER NOT NULL,
    input INTEGER NOT NULL, output INTEGER NOT NULL, cached INTEGER NOT NULL, unpriced INTEGER NOT NULL,
    cost REAL NOT NULL, run TEXT NOT NULL, n INTEGER PRIMARY KEY
);
CREATE INDEX usage_by_time ON usage_requests (user_id, at, n);
CREATE TABLE usage_hours (
    user_id TEXT NOT NULL, at INTEGER NOT NULL, model TEXT NOT NULL, requests INTEGER NOT NULL,
    input INTEGER NOT NULL, output INTEGER NOT NULL, cached INTEGER NOT NULL, unpriced INTEGER NOT NULL,
    cost REAL NOT NULL,
    PRIMARY KEY (user_id, at, model)
);
