def views(scene):
    return {
        "approvals": ("/approvals", [], "Rent: the 3rd."),
    }
