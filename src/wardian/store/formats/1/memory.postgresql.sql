CREATE TABLE memory_words (memory bigint PRIMARY KEY, terms tsvector NOT NULL);
CREATE INDEX memory_words_by_term ON memory_words USING gin (terms);
CREATE TABLE memory_vectors (memory bigint PRIMARY KEY, space text NOT NULL, embedding vector NOT NULL);
CREATE INDEX memory_vectors_by_space ON memory_vectors (space);
-- Statistics would keep samples of memories that have been erased.
ALTER TABLE memories ALTER body SET STATISTICS 0, ALTER digest SET STATISTICS 0;
ALTER TABLE memory_versions ALTER body SET STATISTICS 0;
ALTER TABLE memory_words ALTER terms SET STATISTICS 0;
ALTER TABLE memory_vectors ALTER embedding SET STATISTICS 0;
