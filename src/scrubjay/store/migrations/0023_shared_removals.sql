-- 0 if the text was only the owner's value of the block, so that it masks nothing for other audiences.
ALTER TABLE detached_blocks ADD COLUMN shared INTEGER NOT NULL DEFAULT 1;
