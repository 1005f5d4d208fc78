-- The run context that a system message and its tools came from. Heads of earlier releases have none.
ALTER TABLE prompt_heads ADD COLUMN context TEXT;
