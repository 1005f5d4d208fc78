import pytest

from tests.attachments.files import call, download, file, listed, picture, results, send
from tests.support.server import MODEL, Server
from tests.support.waiting import wait_for

SECRET = "hunter2-hunter2-hunter2"
CONFIG = f"""
[defaults]
model = "{MODEL}"
[agents.kit]
workspace = "work"
[agents.blind]
workspace = "work"
tools = {{ deny = ["workspace_read"] }}
[agents.asking]
workspace = "work"
tools = {{ ask = ["workspace_read"] }}
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory, model_server):
    (work := (home := tmp_path_factory.mktemp("home")) / "work").mkdir()
    (work / "chart.png").write_bytes(picture())
    (work / "env.txt").write_text(f"key={SECRET}")
    (work / "link").symlink_to(home / "scrubjay.toml")
    with Server(home, model_server.url, config=CONFIG, env={"SCRUBJAY_API_KEY": SECRET}) as server:
        server.ids = {agent["name"]: agent["id"] for agent in server.http.get("/v1/agents/").json()}
        yield server


def sent(site, agent="kit", user_id=None, **arguments):
    [result] = results(send(site.http, site.ids[agent], call("send_file", **arguments), user_id=user_id))
    return result["files"][0] if "files" in result else result["tool_return"]


def test_the_agent_sends_what_it_writes_holds_or_was_sent(site):
    http, kit = site.http, site.ids["kit"]
    written = sent(site, name="../../Größen.csv", text="a,b")
    assert (written["name"], written["media_type"], download(http, written).content) == (
        "Größen.csv",
        "text/csv",
        b"a,b",
    )
    chart = download(http, sent(site, path="chart.png"))
    assert (chart.content, chart.headers["content-type"]) == (picture(), "image/png")
    assert SECRET not in download(http, sent(site, path="env.txt")).text

    folder = http.post("/v1/folders/", json={"name": "docs"}).json()["id"]
    http.post(f"/v1/folders/{folder}/upload", files={"file": ("tea.html", "<p>Steep it.</p>")}).raise_for_status()
    wait_for(lambda: http.get(f"/v1/folders/{folder}/files").json()[0]["processing_status"] == "completed")
    assert "open_files" in sent(site, folder_file="docs/tea.html")
    http.patch(f"/v1/agents/{kit}/folders/attach/{folder}").raise_for_status()
    tea = sent(site, folder_file="docs/tea.html")
    assert (tea["name"], download(http, tea).text.strip()) == ("tea.html.txt", "Steep it.")

    send(http, kit, "Keep this.", file("photo.jpg", picture(kind="JPEG")))
    assert sent(site, attachment="photo.jpg")["id"] == listed(http, kit)[-1]["id"]


def test_it_sends_nothing_that_it_could_not_read(site):
    for path in ("../scrubjay.toml", str(site.home / "scrubjay.toml"), "link"):
        assert "outside the workspace" in sent(site, path=path)
    assert "workspace_read" in sent(site, "blind", path="chart.png")
    assert "workspace_read" in sent(site, "asking", path="chart.png")
    assert "No such file" in sent(site, user_id="bob", path="chart.png")
    adas = sent(site, user_id="ada", name="diary.txt", text="Dear diary")
    for user_id in ("bob", None):
        assert "There is no attachment" in sent(site, user_id=user_id, attachment=adas["id"])
    assert "exactly one" in sent(site, path="chart.png", text="x") and "needs a name" in sent(site, text="x")


def test_a_task_for_another_agent_has_nobody_to_send_to(http, new_agent, model):
    agent, task = new_agent(tools=["send_file", "delegate_task"]), call("send_file", name="a.txt", text="Tea.")
    [result] = results(send(http, agent.id, call("delegate_task", task=task)))
    assert "Nobody would get a file" in result["tool_return"]


@pytest.mark.parametrize("name", ["page.html", "drawing.svg", "code.js"])
def test_a_download_can_never_run(site, name):
    headers = download(site.http, sent(site, name=name, text="<p>Hello</p>")).headers
    assert (headers["content-type"], headers["x-content-type-options"]) == ("application/octet-stream", "nosniff")
    assert headers["content-disposition"] == f"attachment; filename*=UTF-8''{name}"
    assert headers["content-security-policy"].startswith("sandbox;")


def test_who_may_download(site):
    http, text = site.http, '{"text": "\\q"}'
    adas = sent(site, user_id="ada", name="a.json", text=text)

    def token(agent="kit", access="read_messages", **fields):
        policy = [{"id": site.ids[agent], "type": "agent", "access": [access]}]
        body = {"hostname": "https://a.test", "policy": policy, **fields}
        return {"authorization": f"Bearer {http.post('/v1/client-side-access-tokens', json=body).json()['token']}"}

    assert download(http, adas, headers=token(user_id="ada")).text == download(http, adas).text == text
    for headers, status in (
        (token(user_id="bob"), 404),
        (token(), 404),
        (token("blind", user_id="ada"), 403),
        (token(access="write_messages", user_id="ada"), 403),
        ({"x-scrubjay-user": "bob"}, 404),
        ({"x-scrubjay-project": "other"}, 404),
    ):
        assert download(http, adas, headers=headers).status_code == status
    assert download(http, {"id": "no%00thing"}).status_code == 404
