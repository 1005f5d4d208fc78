-- The ledger: a day's model calls, added up. It refers to no other table, so it outlives runs, agents and keys.
-- Rows with an empty `account` are for reports. The others repeat the cost for each budget that it counts against.
CREATE TABLE spending (
    project TEXT NOT NULL,
    account TEXT NOT NULL,
    day TEXT NOT NULL,
    agent_id TEXT NOT NULL,
    audience TEXT NOT NULL,
    key_id TEXT NOT NULL,
    model TEXT NOT NULL,
    lane INTEGER NOT NULL,
    calls INTEGER NOT NULL,
    unpriced_calls INTEGER NOT NULL,
    prompt_tokens INTEGER NOT NULL,
    completion_tokens INTEGER NOT NULL,
    cached_tokens INTEGER NOT NULL,
    cache_write_tokens INTEGER NOT NULL,
    reasoning_tokens INTEGER NOT NULL,
    nano_usd INTEGER NOT NULL,
    PRIMARY KEY (account, day, project, agent_id, audience, key_id, model, lane)
) {without_rowid};
CREATE INDEX spending_by_audience ON spending (project, audience) WHERE audience <> '';

-- The spent budgets that the owner has been told of, by a hash.
CREATE TABLE budget_alerts (id TEXT PRIMARY KEY, resets_at BIGINT NOT NULL) {without_rowid};
