-- So that the start finds a secret to try its key on without reading every agent.
CREATE INDEX agents_with_secrets ON agents (seq) WHERE sealed IS NOT NULL;
