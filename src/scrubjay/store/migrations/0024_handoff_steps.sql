-- Set where another agent took the step after a handoff: the agent that the conversation was opened with.
ALTER TABLE steps ADD COLUMN first_agent_id TEXT;
UPDATE steps SET first_agent_id = (SELECT agent_id FROM runs WHERE runs.id = steps.run_id)
WHERE agent_id <> (SELECT agent_id FROM runs WHERE runs.id = steps.run_id);
CREATE INDEX steps_by_first_agent ON steps (first_agent_id, created_at, seq) WHERE first_agent_id IS NOT NULL;
