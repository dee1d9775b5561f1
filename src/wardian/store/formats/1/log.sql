CREATE TABLE sessions (
    id TEXT PRIMARY KEY, user_id TEXT NOT NULL,
    head INTEGER NOT NULL DEFAULT 0, owner TEXT, token INTEGER NOT NULL DEFAULT 0, options BLOB
);
CREATE TABLE events (
    session TEXT NOT NULL, seq INTEGER NOT NULL, at INTEGER NOT NULL, run TEXT NOT NULL,
    version INTEGER NOT NULL, crc INTEGER NOT NULL, blob TEXT, body BLOB,
    PRIMARY KEY (session, seq)
);
CREATE TABLE journal (
    n INTEGER PRIMARY KEY, session TEXT NOT NULL, call INTEGER NOT NULL, address TEXT NOT NULL,
    writes INTEGER NOT NULL, crc INTEGER NOT NULL, body BLOB NOT NULL,
    UNIQUE (session, call, address)
);
CREATE TABLE blobs (user_id TEXT NOT NULL, hash TEXT NOT NULL, object TEXT, data BLOB, PRIMARY KEY (user_id, hash));
CREATE INDEX blobs_by_object ON blobs (object) WHERE object IS NOT NULL;
CREATE TABLE objects (url TEXT PRIMARY KEY, owner TEXT);
CREATE TABLE blob_refs (
    session TEXT NOT NULL, expires_with TEXT NOT NULL, hash TEXT NOT NULL, user_id TEXT NOT NULL,
    PRIMARY KEY (session, expires_with, hash)
);
CREATE INDEX blob_refs_by_hash ON blob_refs (user_id, hash);
CREATE TABLE mail (
    n INTEGER PRIMARY KEY AUTOINCREMENT, session TEXT NOT NULL, box TEXT NOT NULL, key TEXT, sender TEXT NOT NULL,
    state TEXT NOT NULL DEFAULT 'queued', attempts INTEGER NOT NULL DEFAULT 0, note TEXT, body BLOB NOT NULL,
    wake_at INTEGER NOT NULL DEFAULT 0,
    UNIQUE (session, box, key)
);
CREATE INDEX mail_queued ON mail (session, box) WHERE state = 'queued';
CREATE INDEX mail_to_relay ON mail (wake_at) WHERE state = 'queued' AND box = 'in';
CREATE TABLE claims (
    resource TEXT NOT NULL, holder TEXT NOT NULL, owner TEXT NOT NULL, exclusive INTEGER NOT NULL,
    PRIMARY KEY (resource, holder)
);
CREATE TABLE runs (
    n INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, session TEXT NOT NULL, user_id TEXT NOT NULL,
    agent TEXT NOT NULL, kind TEXT NOT NULL, status TEXT NOT NULL, title TEXT NOT NULL,
    started INTEGER NOT NULL, updated INTEGER NOT NULL, first_seq INTEGER NOT NULL,
    first_call INTEGER NOT NULL, last_call INTEGER NOT NULL, journal_bytes INTEGER NOT NULL,
    expired INTEGER NOT NULL DEFAULT 0, waits_for TEXT, due INTEGER, result BLOB NOT NULL
);
CREATE INDEX runs_by_time ON runs (user_id, started, n);
CREATE INDEX runs_by_session ON runs (session, started, n);
CREATE INDEX runs_by_status ON runs (user_id, status, started, n);
CREATE INDEX runs_due ON runs (due) WHERE due IS NOT NULL;
CREATE INDEX runs_running ON runs (started, n) WHERE status = 'running';
CREATE INDEX runs_waiting ON runs (user_id, started, n) WHERE waits_for IN ('approval', 'question', 'review', 'quarantine');
CREATE TABLE checkpoints (
    session TEXT PRIMARY KEY, seq INTEGER NOT NULL, version INTEGER NOT NULL, crc INTEGER NOT NULL,
    body BLOB NOT NULL
);
CREATE TABLE chores (name TEXT PRIMARY KEY, done_at INTEGER NOT NULL);
