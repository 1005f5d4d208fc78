"""Cron jobs, heartbeats and reminders."""
