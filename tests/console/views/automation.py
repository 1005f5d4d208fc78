def views(scene):
    return {
        "schedules": ("/automation", [], "Morning digest"),
        "new-schedule": ("/automation", ["New schedule"], "Runs in"),
        "deliveries": ("/automation/deliveries", [], "telegram"),
        "channels": ("/automation/channels", [], "Grace"),
    }
