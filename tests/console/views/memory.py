from tests.console.using import open_memory


def views(scene):
    return {
        "memory": (f"/agents/{scene.filled.wren}", [open_memory, "Edit human"], "Cancel"),
        "history": (f"/agents/{scene.filled.wren}", [open_memory, "History of human"], "Restore"),
        "search": (f"/agents/{scene.filled.wren}", [open_memory, "Search"], "swarmed in June"),
        "files": (f"/agents/{scene.filled.wren}", [open_memory, "Files"], "Upload files"),
    }
