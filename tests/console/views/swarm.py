def views(scene):
    return {
        "swarm": ("/swarm", [], "Starts here"),
    }
