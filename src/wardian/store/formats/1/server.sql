CREATE TABLE users (
    id TEXT PRIMARY KEY, email TEXT UNIQUE, username TEXT NOT NULL UNIQUE, display_name TEXT NOT NULL,
    password TEXT, preferences BLOB NOT NULL, created INTEGER NOT NULL, roles TEXT NOT NULL
);
CREATE TABLE logins (id TEXT PRIMARY KEY, user_id TEXT NOT NULL, refresh TEXT NOT NULL, expires INTEGER NOT NULL);
CREATE TABLE api_keys (
    id TEXT PRIMARY KEY, user_id TEXT NOT NULL, hash TEXT NOT NULL UNIQUE, name TEXT NOT NULL,
    permissions TEXT NOT NULL, created INTEGER NOT NULL, expires INTEGER
);
CREATE INDEX api_keys_by_user ON api_keys (user_id);
CREATE TABLE replies (
    user_id TEXT NOT NULL, key TEXT NOT NULL, request TEXT NOT NULL, session TEXT, status INTEGER NOT NULL,
    body BLOB NOT NULL, at INTEGER NOT NULL,
    PRIMARY KEY (user_id, key)
);
CREATE INDEX replies_by_time ON replies (at);
CREATE INDEX replies_by_session ON replies (session);
CREATE TABLE conversations (
    session TEXT PRIMARY KEY, user_id TEXT NOT NULL, title TEXT, tags BLOB NOT NULL, archived INTEGER NOT NULL
);
CREATE INDEX conversations_by_user ON conversations (user_id);
CREATE INDEX mail_by_key ON mail (key) WHERE key IS NOT NULL;
CREATE INDEX runs_by_change ON runs (user_id, updated);
