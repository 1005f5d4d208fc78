"""The modules of this folder that have routes."""

from scrubjay.api.routes.native import (
    approvals,
    block_versions,
    channels,
    config,
    console,
    health,
    keys,
    navigation,
    operations,
    run_context,
    run_stats,
    schedules,
    secrets,
    sign_in,
    users,
    webhooks,
)

ROUTERS = [
    approvals.router,
    block_versions.router,
    channels.router,
    config.router,
    console.router,
    health.router,
    keys.router,
    navigation.router,
    operations.router,
    run_context.router,
    run_stats.router,
    schedules.router,
    secrets.router,
    sign_in.router,
    users.router,
    webhooks.router,
]
