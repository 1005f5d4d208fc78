-- Whose chat it is, so that it stops being the route when they lose access. Unknown for older rows.
ALTER TABLE last_routes ADD COLUMN sender_id TEXT;
