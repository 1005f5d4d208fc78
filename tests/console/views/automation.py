from tests.console.using import field


def to_a_chat(page):
    field(page, "Deliver to").select_option("chat")


def views(scene):
    return {
        "schedules": ("/automation", [], "Morning digest"),
        "new-schedule": ("/automation", ["New schedule"], "Runs in"),
        "edit-schedule": ("/automation", ["Edit Morning digest", to_a_chat], "Chat id"),
        "deliveries": ("/automation/deliveries", [], "telegram"),
        "channels": ("/automation/channels", [], "Grace"),
    }
