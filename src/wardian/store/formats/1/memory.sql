CREATE TABLE memories (
    n INTEGER PRIMARY KEY, user_id TEXT NOT NULL, id TEXT NOT NULL, revision INTEGER NOT NULL,
    scope TEXT NOT NULL, kind TEXT NOT NULL, tags TEXT NOT NULL, digest TEXT,
    updated INTEGER NOT NULL, expires INTEGER, uses INTEGER NOT NULL DEFAULT 0, body BLOB NOT NULL,
    UNIQUE (user_id, id), UNIQUE (user_id, digest)
);
CREATE INDEX memories_by_time ON memories (user_id, updated);
CREATE INDEX memories_expiring ON memories (user_id, expires) WHERE expires IS NOT NULL;
CREATE TABLE memory_versions (
    user_id TEXT NOT NULL, id TEXT NOT NULL, revision INTEGER NOT NULL, body BLOB NOT NULL,
    PRIMARY KEY (user_id, id, revision)
);
CREATE TABLE memory_indexed (user_id TEXT PRIMARY KEY, space TEXT, centre BLOB);
CREATE TABLE memory_jobs (
    memory INTEGER NOT NULL, user_id TEXT NOT NULL, attempts INTEGER NOT NULL DEFAULT 0,
    due INTEGER NOT NULL DEFAULT 0, lease TEXT,
    PRIMARY KEY (memory)
);
CREATE INDEX memory_jobs_in_turn ON memory_jobs (user_id, attempts, memory);
