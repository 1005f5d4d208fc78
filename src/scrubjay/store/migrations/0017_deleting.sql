-- After a handoff, an agent has views in other agents' conversations. They go when it is deleted.
CREATE INDEX memory_views_by_agent ON memory_views (agent_id);
