"""The modules of this folder that have routes."""

from scrubjay.api.routes.mcp import endpoint

ROUTERS = [endpoint.router]
