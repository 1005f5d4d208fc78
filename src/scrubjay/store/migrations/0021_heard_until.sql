-- For a platform that doesn't send again what nobody received: the time up to which direct messages were taken.
ALTER TABLE channel_leases ADD COLUMN heard_until BIGINT;
