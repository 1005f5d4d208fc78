-- Digests by which a front end's history finds the runs that it came from.
ALTER TABLE runs ADD COLUMN chat_input TEXT;
ALTER TABLE runs ADD COLUMN chat_parent TEXT;
CREATE INDEX runs_by_chat_input ON runs (chat_input, seq) WHERE chat_input IS NOT NULL;
CREATE INDEX runs_by_chat_parent ON runs (chat_parent, seq) WHERE chat_parent IS NOT NULL;
