def views(scene):
    return {
        "swarm": ("/swarm", [], "Starts here"),
        "handoff": ("/swarm", ["Edit the handoff from triage to refunds"], "saved in scrubjay.toml"),
    }
