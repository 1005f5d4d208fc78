def views(scene):
    return {
        "agents": ("/agents", [], "Garden and bees"),
        "new-agent": ("/agents", ["New agent"], "About you"),
        "settings": (f"/agents/{scene.filled.wren}/settings", [], "tidy-memory"),
        "delete": (f"/agents/{scene.filled.wren}/settings", ["Delete agent"], "can't be undone"),
    }
