"""The modules of this folder that have routes."""

from scrubjay.api.routes.ag_ui import runs

ROUTERS = [runs.router]
