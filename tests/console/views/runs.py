def views(scene):
    return {
        "context": (f"/agents/{scene.triage}/context", [], "Fallbacks"),
        "runs": ("/runs", [], "95th percentile"),
        "run": (f"/runs/{scene.filled.run}", [], "add a super"),
        "prompt": (f"/runs/{scene.filled.run}", ["What the model was sent"], "JSON"),
    }
