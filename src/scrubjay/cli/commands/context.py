"""Show the model, tools and skills that an agent's turn would get."""

from argparse import ArgumentParser
from pathlib import Path

from scrubjay.cli.client import Client, Json
from scrubjay.cli.command import add_audience_options, command
from scrubjay.cli.output import note, print_fields, print_json
from scrubjay.context.workspace.files import workspace_path


def configure(parser: ArgumentParser) -> None:
    command(parser, context)
    parser.add_argument("agent", help="a name or an id")
    parser.add_argument("--session-key", metavar="KEY", help="such as cron:daily")
    add_audience_options(parser)
    parser.add_argument("-m", "--model", help="as if the turn asked for this model")
    parser.add_argument("--workspace", type=Path, metavar="DIR", help="as if the turn ran in this folder")


def context(
    client: Client,
    as_json: bool,
    agent: str,
    session_key: str | None,
    model: str | None,
    workspace: Path | None,
    audience: str | None,
) -> None:
    path = f"/v1/agents/{client.agent(agent)['id']}/run-context"
    folder = workspace and workspace_path(workspace)
    report = client.get(path, session_key=session_key, model=model, workspace=folder, audience=audience)
    print_json(report) if as_json else print_fields(_fields(report))
    for warning in report["warnings"]:
        note(f"warning: {warning}")


def _fields(report: Json) -> Json:
    def with_origin(key: str, text: str | None = None, gap: str = " ") -> str | None:
        value, origin = report[key], report["origins"].get(key)
        if text is None:
            text = ", ".join(value) if isinstance(value, list) else value and str(value)
        return f"{text}{gap}({origin})" if text and origin else text

    delivery = report["delivery"] or {}

    return {
        "agent": f"{report['agent_name']} ({report['agent_id']})",
        "audience": report["audience"],
        "session": report["session_key"],
        "model": with_origin("model") or "none",
        "fallbacks": with_origin("fallbacks"),
        "window": with_origin("context_window"),
        "workspace": with_origin("workspace"),
        "files": [
            f["name"] + ("" if f["status"] == "loaded" else f" ({f['status']})") for f in report["bootstrap_files"]
        ],
        "tools": with_origin("tools"),
        "removed tools": "\n".join(f"{name}: {why}" for name, why in report["removed_tools"].items()),
        "skills": with_origin("skills", "\n".join(map(_skill, report["skills"])), "\n"),
        "hooks": "\n".join(f"{event}: {', '.join(hooks)}" for event, hooks in report["hooks"].items()),
        "delivery": with_origin("delivery", " ".join(filter(None, map(delivery.get, ("mode", "channel", "to"))))),
        "environment": report["env"],
        "timeout": report["timeout"] and with_origin("timeout", f"{report['timeout']:g} s"),
    }


def _skill(skill: Json) -> str:
    why_not = " ".join([skill["reason"], *skill["missing"]])
    return f"{skill['name']} ({skill['source']})" + ("" if skill["eligible"] else f", off: {why_not}")
