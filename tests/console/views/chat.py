def views(scene):
    return {
        "chat": (f"/agents/{scene.filled.wren}", [], "add a super"),
        "approval": (f"/agents/{scene.filled.careful}", [], "Approve"),
        "handoff": (f"/agents/{scene.triage}", [], "refunds is speaking"),
    }
