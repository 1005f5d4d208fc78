def views(scene):
    return {
        "context": (f"/agents/{scene.triage}/context", [], "Fallbacks"),
        "runs": ("/runs", [], "95th percentile"),
        "run": (f"/runs/{scene.filled.run}", [], "add a super"),
        "run-context": (f"/runs/{scene.filled.run}", ["Run context"], "Fallbacks"),
        "prompt": (f"/runs/{scene.filled.run}", ["What the model was sent"], "JSON"),
    }
