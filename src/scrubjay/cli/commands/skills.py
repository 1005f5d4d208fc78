"""List, install and remove skills."""

import os
import sys
from argparse import ArgumentParser
from typing import TYPE_CHECKING

from scrubjay.cli.client import Client
from scrubjay.cli.command import group
from scrubjay.cli.output import confirm, note, print_list, say
from scrubjay.cli.skill_summary import skill_summary
from scrubjay.domain.errors import Conflict
from scrubjay.domain.home import home_folder

if TYPE_CHECKING:
    from scrubjay.context.skills.installer import PlannedSkill

_LISTED_FILES = 20


def configure(parser: ArgumentParser) -> None:
    action = group(parser)
    action("list", list_skills).add_argument("-a", "--agent", help="only this agent's, with its workspace's")
    adding = action("add", add)
    adding.add_argument("source", metavar="SOURCE", help="a folder, a zip or tar archive, or a git URL")
    adding.add_argument("names", nargs="*", metavar="NAME", help="the skills to take from it (default: all)")
    adding.add_argument("--dry-run", action="store_true", help="only show what it would install")
    adding.add_argument("--force", action="store_true", help="replace a skill of the same name")
    adding.add_argument("-y", "--yes", action="store_true", help="don't ask")
    action("remove", remove).add_argument("name", metavar="NAME")


def list_skills(client: Client, as_json: bool, agent: str | None) -> None:
    """List the server's skills, and why any is off."""
    skills = client.get("/v1/skills", agent=agent and client.agent(agent)["id"])
    rows = [(skill["name"], skill["source"], skill_summary(skill)) for skill in skills]
    print_list(skills, as_json, ["name", "source", "description"], rows, "No skills.")


def add(source: str, names: list[str], dry_run: bool, force: bool, yes: bool) -> None:
    """Install skills in the home folder. It shows their files first, and runs none of them."""
    from scrubjay.context.skills.installer import SkillInstaller

    installer = SkillInstaller(home_folder(os.environ))
    with installer.plan(source, names) as plans:
        for plan in plans:
            _show(plan)
        if dry_run:
            return
        if not force and (taken := [plan.skill.name for plan in plans if plan.replaces]):
            raise Conflict(f"Already installed: {', '.join(taken)}. Pass --force to replace.")
        listed = ", ".join(plan.skill.name for plan in plans)
        if not yes and sys.stdin.isatty():
            confirm(f"Install {listed}?")
        installer.install(plans)
    note(f"Installed {listed} in {installer.folder}.")


def _show(plan: "PlannedSkill") -> None:
    skill, needs = plan.skill, plan.skill.requirements
    say(f"{skill.name}: {' '.join((skill.description or '').split())}")
    lines = [f"{name} ({size:,} bytes)" for name, size in plan.files.items()]
    if len(lines) > _LISTED_FILES:
        lines[_LISTED_FILES:] = [f"and {len(lines) - _LISTED_FILES} more files"]
    facts = {
        "Needs the programs": (*needs.bins, *needs.any_bins),
        "Gets the server's variables": needs.env,
        "Gets the secrets of the config's entry": (needs.skill_key,) if needs.skill_key else (),
        "Left out, as not plain files of the source": plan.left_out,
        "Replaces": (str(plan.replaces),) if plan.replaces else (),
    }
    for line in [*lines, *(f"{label}: {', '.join(values)}" for label, values in facts.items() if values)]:
        say(f"  {line}")


def remove(name: str) -> None:
    """Remove a skill from the home folder."""
    from scrubjay.context.skills.installer import SkillInstaller

    SkillInstaller(home_folder(os.environ)).remove(name)
    note(f"Removed {name}.")
