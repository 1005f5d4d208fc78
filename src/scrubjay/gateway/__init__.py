"""Cron jobs, heartbeats, webhooks and chat channels, and the outbox that sends their replies."""
