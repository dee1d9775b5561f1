CREATE TABLE chosen_models (user_id TEXT PRIMARY KEY, model TEXT NOT NULL);
-- The rest are the operator's, and hold for every user.
CREATE TABLE packs (name TEXT PRIMARY KEY, body BLOB NOT NULL);
CREATE TABLE mcp_servers (name TEXT PRIMARY KEY, entry TEXT);
CREATE TABLE mcp_tools (
    server TEXT NOT NULL, name TEXT NOT NULL, seen BLOB, approved BLOB, quarantined INTEGER NOT NULL DEFAULT 0,
    distrusted INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (server, name)
);
