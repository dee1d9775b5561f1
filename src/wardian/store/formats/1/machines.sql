CREATE TABLE stalls (
    session TEXT PRIMARY KEY, user_id TEXT NOT NULL, head INTEGER NOT NULL, letter INTEGER NOT NULL,
    noted_by TEXT NOT NULL, reason TEXT NOT NULL
);
CREATE TABLE erased_users (user_id TEXT PRIMARY KEY, at INTEGER NOT NULL);
CREATE TABLE shared_skills (
    user_id TEXT NOT NULL, name TEXT NOT NULL, enabled INTEGER NOT NULL, hash TEXT NOT NULL, body BLOB,
    PRIMARY KEY (user_id, name)
);
