CREATE TABLE contents (
    user_id TEXT NOT NULL, hash TEXT NOT NULL, base TEXT NOT NULL, tail BLOB NOT NULL,
    PRIMARY KEY (user_id, hash)
);
CREATE TABLE artifacts (
    n INTEGER PRIMARY KEY AUTOINCREMENT, user_id TEXT NOT NULL, id TEXT NOT NULL, path TEXT NOT NULL,
    version INTEGER NOT NULL, hash TEXT NOT NULL, size INTEGER NOT NULL, added INTEGER NOT NULL, action TEXT NOT NULL,
    session TEXT NOT NULL, run TEXT NOT NULL, call INTEGER NOT NULL, tool TEXT NOT NULL, code TEXT NOT NULL,
    created INTEGER NOT NULL, inputs INTEGER NOT NULL, final INTEGER NOT NULL DEFAULT 1,
    held INTEGER NOT NULL DEFAULT 0, keep_until INTEGER, retired TEXT NOT NULL DEFAULT '',
    UNIQUE (user_id, id)
);
CREATE INDEX artifacts_by_time ON artifacts (user_id, n);
CREATE INDEX artifacts_by_path ON artifacts (user_id, path, n);
CREATE INDEX artifacts_by_run ON artifacts (user_id, run, n);
CREATE TABLE artifact_inputs (
    user_id TEXT NOT NULL, run TEXT NOT NULL, n INTEGER NOT NULL, session TEXT NOT NULL, call INTEGER NOT NULL,
    kind TEXT NOT NULL, name TEXT NOT NULL, hash TEXT NOT NULL,
    PRIMARY KEY (user_id, run, n)
);
CREATE TABLE workspaces (
    user_id TEXT NOT NULL, name TEXT NOT NULL, created INTEGER NOT NULL, size INTEGER NOT NULL,
    entries INTEGER NOT NULL, rules TEXT NOT NULL,
    PRIMARY KEY (user_id, name)
);
CREATE TABLE workspace_files (
    user_id TEXT NOT NULL, workspace TEXT NOT NULL, snapshot TEXT NOT NULL, folder TEXT NOT NULL, path TEXT NOT NULL,
    hash TEXT NOT NULL, size INTEGER NOT NULL, modified INTEGER NOT NULL,
    PRIMARY KEY (user_id, workspace, snapshot, folder, path)
);
CREATE TABLE workspace_snapshots (
    user_id TEXT NOT NULL, workspace TEXT NOT NULL, name TEXT NOT NULL, created INTEGER NOT NULL,
    size INTEGER NOT NULL, entries INTEGER NOT NULL, tree TEXT NOT NULL,
    PRIMARY KEY (user_id, workspace, name)
);
