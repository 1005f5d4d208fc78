-- A passage that was merged away keeps its row, hidden, so that the merge can be undone. It goes with the passage that
-- took its place. Deferrable, so that `db copy` can write the rows in any order.
ALTER TABLE passages ADD COLUMN merged_into TEXT REFERENCES passages (id) ON DELETE CASCADE DEFERRABLE;
CREATE INDEX passages_by_merge ON passages (merged_into) WHERE merged_into IS NOT NULL;

CREATE TABLE merges (
    {record}, archive_id TEXT NOT NULL, passage_id TEXT NOT NULL REFERENCES passages (id) ON DELETE CASCADE
);
CREATE INDEX merges_by_archive ON merges (archive_id, created_at, seq);
CREATE INDEX merges_by_passage ON merges (passage_id);
