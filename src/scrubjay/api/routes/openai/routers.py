"""The modules of this folder that have routes."""

from scrubjay.api.routes.openai import completions

ROUTERS = [completions.router]
