"""The terminal keeps secrets from the model, and replaces no file that the agent has not seen."""

import json
import subprocess

import pytest

from scrubjay.cli.terminal.local.permissions import Permissions
from tests.support.scripted_model import Step, tool_call
from tests.support.terminal import IDLE, call

MARK = "Zq7Xw9Kv"
KEY = f"-----BEGIN OPENSSH PRIVATE KEY-----\n{MARK}\n"
FILES = {
    ".env": f"token={MARK}",
    "api/.env.Production": f"token={MARK}",
    "api/deploy": KEY,
    "api/credentials.json": f'{{"token": "{MARK}"}}',
    "my keys/site.key": MARK,
    ".env.example": "token=",
    "src/credentials.py": "token = None",
    "src/ca.pem": "-----BEGIN CERTIFICATE-----",
}
EDITS = ("--permission-mode", "accept-edits")


@pytest.fixture
def folder(user):
    for name, text in FILES.items():
        (user.folder / name).parent.mkdir(exist_ok=True)
        (user.folder / name).write_text(text)
    (user.folder / "notes.txt").symlink_to(".env")
    (user.folder / "AGENTS.md").symlink_to(".env")
    return user.folder


def sent(model):
    return json.dumps(model.requests)


def test_with_nobody_to_ask_no_tool_reads_them(user, folder, model):
    refused = [
        *(call("read", path=path) for path in (".env", "api/.env.Production", "api/deploy", "notes.txt")),
        call("grep", pattern=".", path="api/credentials.json"),
        call("edit", path=".env", old_string="token=Z", new_string="x"),
        call("shell", command="cat .en?"),
    ]
    result = user.ask(
        "\n".join([*refused, call("grep", pattern="token|Z")]), *EDITS, "--allow", "read", "--allow", "shell"
    )
    assert len(result["permission_denials"]) == len(refused) and MARK not in sent(model)
    assert all(
        text in result["result"] for text in (".env.example:1:", "credentials.py:1:", "Not searched", "api/deploy")
    )
    assert MARK in user.ask(call("read", path=".env"), "--allow", "read(.env*)")["result"]


def test_the_chat_asks_first(user, folder, model):
    chat = user.chat(*EDITS)
    chat.say(call("read", path=".env"))
    chat.wait("● read .env", "Allow this?")
    assert MARK not in sent(model)
    chat.press("a")
    chat.wait("● done:", IDLE)
    assert MARK in sent(model)
    chat.say(call("read", path=".env") + "\nSAY Read again.", "● Read again.")


@pytest.mark.parametrize(
    ("command", "verdict"),
    [
        *[
            (text, "allow")
            for text in ("cat .env.example src/*", "grep -rn token src", "grep credentials src/ca.pem", "ls")
        ],
        *[
            (f"cat {rest}", "ask")
            for rest in (".env", "./src/../.env", ".e''nv", "notes.txt", "api/*", "'my keys/site.key'")
        ],
        *[
            (text, "ask")
            for text in ("cd api && cat deploy", "git show HEAD:.env", "grep -r token .", "grep -rn token")
        ],
        *[(text, "ask") for text in ("rg token", "tar c api", "sort --files0-from=.env", "sh -c 'cat <.env'")],
    ],
)
def test_an_allowed_command_asks_if_it_reaches_one(user, folder, command, verdict):
    permissions = Permissions(folder, user.home, "default", ["shell"])
    assert permissions.decide("shell", command) == verdict
    permissions.grant([permissions.suggest("shell", command)])
    assert permissions.decide("shell", command) == "allow"


def test_the_home_folders_keys_ask_even_from_inside_it(user):
    permissions = Permissions(user.home, user.home, "accept-edits", ["read", "read(**)"])
    names = ("scrubjay.db.key", "server.json", "scrubjay.toml", "admin.key", ".ssh/config", "workspace/SOUL.md")
    assert [permissions.decide("read", user.home / name) for name in names] == ["ask"] * 5 + ["allow"]


def test_the_shell_gets_no_variable_that_is_known_as_a_secret(user, model):
    (user.home / "scrubjay.toml").write_text(
        '[providers.lab]\napi_key_env = ["LAB_A", "LAB_B"]\n[channels.bot]\ntoken_env = "BOT"\n'
        '[webhooks]\ndelivery_token_env = "HOOK"\n[web]\nexa_api_key_env = "FINDER"\n'
    )
    names = ["GEMINI_API_KEY", "OPENROUTER_API_KEY", "VLLM_API_KEY", "EXA_API_KEY", "PGPASSWORD", "SLACK_BOT_TOKEN"]
    names += ["SCRUBJAY_FALLBACK_SECRET_KEY", "LAB_A", "LAB_B", "BOT", "HOOK", "FINDER", "SCRUBJAY_DB"]
    user.env |= dict.fromkeys(names, f"postgresql://me:{MARK}@db/x") | {"GH_TOKEN": f"gh-{MARK}", "PLAIN": "kept"}
    lines = user.ask(call("shell", command="echo; env"), "--allow", "shell")["result"].splitlines()
    assert not {line.partition("=")[0] for line in lines}.intersection(names) and MARK not in sent(model)
    assert {"GH_TOKEN=[secret]", "PLAIN=kept"} <= set(lines)


def test_write_replaces_only_what_the_agent_has_seen(user, model):
    target = user.folder / "plan.txt"
    read, write = call("read", path="plan.txt"), call("write", path="./plan.txt", content="new\n")
    edit = call("edit", path="plan.txt", old_string="one", new_string="1")
    rest, start = call("read", path="plan.txt", offset=2), call("read", path="plan.txt", limit=1)
    for steps, replaced in (
        ([], False),
        ([start], False),
        ([edit], False),
        ([read, call("shell", command="echo three >> plan.txt")], False),
        ([start, rest, edit, call("write", path="plan.txt", content="draft")], True),
    ):
        target.write_text("one\ntwo\n")
        result = user.ask("\n".join([*steps, write]), *EDITS, "--allow", "shell")["result"]
        assert (target.read_text() == "new\n", "Read it first" in result) == (replaced, not replaced), steps

    both = [tool_call("read", {"path": "plan.txt"}), tool_call("write", {"path": "plan.txt", "content": "blind"})]
    steps = iter([Step(calls=both), Step(text="Oh.")])
    model.answer = lambda request: next(steps)
    user.ask("Rewrite it.", *EDITS)
    assert target.read_text() == "new\n"


def test_a_read_counts_in_later_turns_and_the_user_can_allow_a_blind_write(user):
    (user.folder / "a").write_text("old")
    chat = user.chat(*EDITS)
    chat.say(call("read", path="a") + "\nSAY Seen.", "● Seen.")
    chat.say(call("write", path="a", content="new"), "Changed a.")
    asking = user.chat()
    asking.say(call("write", path="a", content="newer"))
    asking.wait("- new", "+ newer", "Allow this?")
    asking.press("y")
    asking.wait("+ newer", "Changed a.", IDLE)
    assert (user.folder / "a").read_text() == "newer"


def test_git_shows_no_version_of_a_tracked_secret(user, model):
    def git(*args):
        subprocess.run(["git", "-c", "user.name=a", "-c", "user.email=a@b.c", *args], cwd=user.folder, check=True)

    git("init", "-q")
    for version in ("first", "second", "third"):
        git("add", ".")
        git("commit", "-qm", "Save", "--allow-empty")
        lines = [
            f'export API_TOKEN="{version}-{MARK}" # ours',
            f"DB=mysql://me:{MARK}{version}@db/x",
            "MODE=production",
        ]
        (user.folder / ".env").write_text("\n".join([*lines, f"STRIPE=sk_live_0123456789{MARK}{version}\n"]))
    for command in ("git diff", "git diff --color", "git show", "git log -p", "git diff --no-prefix"):
        shown = user.ask(call("shell", command=command), "--allow", "shell(git *)")["result"]
        assert "[secret]" in shown and "MODE=production" in shown and MARK not in sent(model)


def test_ctrl_d_cancels_the_question_for_a_key(user):
    terminal = user.chat("config", "set-key", "EXA_API_KEY")
    terminal.wait("EXA_API_KEY:")
    terminal.press("\x04")
    assert terminal.exit_status() == 130 and "Traceback" not in terminal.text
