"""The manual's links lead somewhere, and its shell and Python examples run."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.server import MODEL, Server, environment, with_test_defaults

ROOT = Path(__file__).parents[1]
MANUAL = sorted([ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*/*.md")])
PAGES = sorted({*ROOT.glob("*.md"), *MANUAL})

# The shell examples that can't run here: the page, a text in the example, and the reason.
NOT_RUN = {
    ("README.md", "scripts/run"): "installs the project, and runs this suite",
    ("README.md", "pip install"): "installs the project",
    ("docs/backup.md", "pg_dump"): "needs a PostgreSQL host and its programs",
    ("docs/backup.md", "db copy"): "needs a PostgreSQL host",
    ("docs/compatibility.md", "LETTA_CODE_TELEM"): "needs letta-code",
    ("docs/keys.md", "--host 0.0.0.0"): "listens beyond loopback",
    ("docs/local-models.md", "pip install"): "installs an extra, and downloads a model",
    ("docs/local-models.md", "SCRUBJAY_TEST_MODEL_DIR"): "needs a downloaded model",
    ("docs/migration.md", "SCRUBJAY_TEST_LETTA_URL"): "needs a Letta server",
    ("docs/performance.md", "benchmarks"): "measures speed for minutes, or needs a Letta server",
    ("docs/production.md", "pip install"): "installs an extra, needs a PostgreSQL host and listens beyond loopback",
}


def name(page):
    return page.relative_to(ROOT).as_posix()


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def shell_examples(page):
    skipped = [text for where, text in NOT_RUN if where == name(page)]
    return [block for block in blocks(page, "sh") if not any(text in block for text in skipped)]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors(page):
    return {
        re.sub(r"[^\w\- ]", "", title).lower().replace(" ", "-") for title in re.findall(r"^#+ (.*)", prose(page), re.M)
    }


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [name(page) for page in ROOT.glob("docs/**/*.md") if f"({name(page)})" not in readme] == []


@pytest.mark.parametrize(
    "code",
    blocks(ROOT / "docs/python.md", "python"),
    ids=["turns", "import", "navigation"],
)
def test_the_python_examples_run(code, model, tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, env=environment(tmp_path, model.url), capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert re.match(r"guide end_turn echo|..agent-.* \[\]|triage NavigationState", done.stdout)


@pytest.mark.parametrize(("page", "text"), NOT_RUN)
def test_each_example_that_is_not_run_still_exists(page, text):
    assert any(text in block for block in blocks(ROOT / page, "sh"))


def write_chat_export(path):
    said = {"uuid": "m1", "sender": "human", "text": "I keep bees.", "created_at": "2025-01-01T10:00:00Z"}
    chat = {"uuid": "c1", "name": "Bees", "created_at": said["created_at"], "chat_messages": [said]}
    with zipfile.ZipFile(path, "w") as export:
        export.writestr("conversations.json", json.dumps([chat]))


def documented_server(page, user, folder, model):
    """The server that a page describes: with its `# scrubjay.toml` blocks, or its `scrubjay serve` line."""
    home = user / ".local/share/scrubjay"
    config = "".join(block for block in blocks(page, "toml") if block.startswith("# scrubjay.toml\n"))
    args = []
    for block in shell_examples(page):
        if block.startswith("scrubjay serve"):
            args = shlex.split(block.replace("--port 8284", "--port 0").replace("examples/", f"{folder}/examples/"))[2:]
    for file in folder.glob("examples/*/scrubjay.toml"):
        file.write_text(with_test_defaults(file.read_text()))
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = {"HOME": str(user), "PATH": path, "HOOK_TOKEN": "token-of-the-manuals-webhook"}
    config += "\n[search]\nlocal_embedder = false\n"
    return Server(home, model.url, config=config, db=home / "scrubjay.db", env=env, args=args)


@pytest.mark.parametrize("page", [page for page in MANUAL if shell_examples(page)], ids=name)
def test_the_shell_examples_run(page, model, tmp_path):
    """A page's examples run in order, in one shell. A guide's Python blocks then run as one program."""
    script = "".join(block for block in shell_examples(page) if not block.startswith("scrubjay serve"))
    program = "".join(blocks(page, "python")) if page.parent.name == "guides" else ""
    for needed in ("curl", "jq"):
        if f"{needed} " in script and not shutil.which(needed):
            pytest.skip(f"{needed} is not installed")
    folder = tmp_path / "work"
    shutil.copytree(ROOT / "examples", folder / "examples")
    write_chat_export(folder / "export.zip")

    with ExitStack() as servers:
        server = servers.enter_context(documented_server(page, tmp_path / "user", folder, model))
        ports = {"8283": server.port}
        if "8284" in script:  # an import, in which a second Scrubjay stands in for Letta
            source = servers.enter_context(Server(tmp_path / "letta", model.url))
            source.http.post("/v1/agents", json={"name": "moved", "model": MODEL}).raise_for_status()
            ports = {"8283": source.port, "8284": server.port}

        for command, code in ((["bash", "-euxo", "pipefail"], script), ([sys.executable], program)):
            code = re.sub(r"(?<=:)828[34]\b", lambda port: str(ports[port[0]]), code)
            done = subprocess.run(
                [*command, "-c", code],
                cwd=folder,
                env=server.env,
                input="",
                capture_output=True,
                text=True,
                timeout=100,
            )
            assert done.returncode == 0, done.stdout + done.stderr
