def views(scene):
    agent = scene.agent("Desk", memory_blocks=[{"label": "human", "value": ""}, {"label": "persona", "value": "Kind."}])
    scene.post(f"/agents/{agent}/messages", input="Is my dinghy ready?", user_id="telegram:42")
    scene.patch(f"/agents/{agent}/core-memory/blocks/human", value="Sails a dinghy.", user_id="telegram:42")
    scene.patch("/users/telegram:42", name="Bo Lind", timezone="Europe/Oslo")
    return {
        "users": ("/users", [], "Bo Lind"),
        "user": ("/users/telegram:42", [], "Sails a dinghy."),
        "user-conversations": ("/users/telegram:42/conversations", [], "Continue as this user"),
        "user-settings": ("/users/telegram:42/settings", [], "Erase user"),
        "chat-as": ("/users", ["Chat as a user"], "A new id makes"),
    }
