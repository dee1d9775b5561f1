CREATE VIRTUAL TABLE memory_words USING fts5 (terms, tokenize = ascii);
INSERT INTO memory_words (memory_words, rank) VALUES ('secure-delete', 1);
CREATE TABLE memory_vectors (memory INTEGER PRIMARY KEY, space TEXT NOT NULL, embedding BLOB NOT NULL);
CREATE TABLE memory_bits (
    space TEXT NOT NULL, memory INTEGER NOT NULL, bits BLOB NOT NULL, PRIMARY KEY (space, memory)
) WITHOUT ROWID;
