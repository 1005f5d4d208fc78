-- How far a platform's stream of events has been read: the bot's id, a space, and the platform's token.
ALTER TABLE channel_leases ADD COLUMN stream_position TEXT;
