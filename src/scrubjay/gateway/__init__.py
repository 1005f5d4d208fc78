"""What starts turns unasked (cron, heartbeats, webhooks, channels), and the outbox."""
