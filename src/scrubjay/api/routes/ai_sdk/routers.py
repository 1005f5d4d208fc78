"""The modules of this folder that have routes."""

from scrubjay.api.routes.ai_sdk import chat

ROUTERS = [chat.router]
