"""The modules of this folder that have routes."""

from scrubjay.api.routes.openai import completions, models, responses

ROUTERS = [completions.router, models.router, responses.router]
