from tests.console.using import button, choose_file, field

SKILL = b"---\nname: tides\ndescription: Look up tide times.\n---\nAsk the harbour office."
TOOL = 'def forecast(city: str, days: int = 1) -> str:\n    """Tells the weather."""\n    return f"Dry in {city}"'


def try_tool(page):
    field(page, "city").fill("Bristol")
    button(page, "Run").click()


def views(scene):
    tool = scene.post("/tools/", source_code=TOOL)["id"]
    if not scene.get("/mcp-servers/"):
        scene.post("/mcp-servers/", server_name="tickets", config={"server_url": f"{scene.model.url}/mcp"})
        scene.post("/keys/", name="shop-backend", project="shop", rate_limit=600, budget={"daily_usd": 5})
        scene.server.http.put("/v1/secrets/WEATHER_KEY", json={"value": "w-0123456789"})
    exported = scene.server.http.get(f"/v1/agents/{scene.filled.wren}/export").content

    def choose(name, content):
        return lambda page: choose_file(page, "Choose a file" if ".af" in name else "Or choose a file", name, content)

    return {
        "tools": ("/tools", [], "Tells the weather."),
        "tool-editor": (f"/tools/python/{tool}", [try_tool], "Dry in Bristol"),
        "mcp-servers": ("/tools/servers", [], "tickets"),
        "new-mcp-server": ("/tools/servers", ["Add a server"], "your own OAuth client"),
        "skills": ("/tools/skills", [], "tidy-memory"),
        "new-skill": ("/tools/skills", ["Install skills", choose("SKILL.md", SKILL)], "Look up tide times."),
        "secrets": ("/tools/secrets", [], "WEATHER_KEY"),
        "models": ("/models", [], "openai/gpt-4.1"),
        "new-provider": ("/models", ["Add a provider"], "costs no tokens"),
        "keys": ("/keys", [], "shop-backend"),
        "new-key": ("/keys", ["New key"], "Requests a minute"),
        "new-channel": ("/automation/channels", ["Add a channel"], "Answered by"),
        "import": ("/agents", ["Import", choose("wren.af", exported)], "Wren_copy"),
    }
