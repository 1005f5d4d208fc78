"""Sends stored replies to chats, webhooks and callback URLs."""
