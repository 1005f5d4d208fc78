"""The tools that depend on a run's skills: the one that loads them, and the shell that can run their scripts."""

import asyncio
import os
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Annotated

from msgspec import Struct

from scrubjay.config.validation import unknown
from scrubjay.context.policy import LOAD_SKILL, SHELL
from scrubjay.context.skills.files import FILE_NAME, Skill, with_arguments
from scrubjay.context.workspace import files
from scrubjay.context.workspace.tools import MAX_FILE_BYTES, text_page
from scrubjay.domain.encoding import decode
from scrubjay.domain.errors import Forbidden, Invalid, ScrubjayError
from scrubjay.domain.text import clean
from scrubjay.tools.builtins.define import about, builtin
from scrubjay.tools.runnable import Invocation, RunnableTool, ToolOutput
from scrubjay.tools.shared_files import is_shared
from scrubjay.tools.toolbox import Toolbox

_MAX_LISTED = 100


class Load(Struct):
    name: Annotated[str, about("The skill's name.", max_length=256)]
    file: Annotated[str, about("A file of the skill to read instead of its instructions.", max_length=4096)] = ""
    start_line: Annotated[int, about("Where to go on in a long text.", ge=1)] = 1


class LoadWithArguments(Load):
    arguments: Annotated[str, about("What the user wants the skill applied to.", max_length=4096)] = ""


class Command(Struct):
    command: str
    timeout: Annotated[float, about("Seconds after which it is stopped.", gt=0, le=600)] = 60


@lru_cache(maxsize=256)
def load_skill_tool(skills: tuple[Skill, ...]) -> RunnableTool:
    by_name = {skill.name.lower(): skill for skill in skills}

    async def run(call: Invocation, args: Load) -> ToolOutput:
        if (skill := by_name.get(args.name.strip().lower())) is None:
            listed = [skill.name for skill in skills if skill.model_invocable]
            raise Invalid(f"{args.name}: {unknown('skill', args.name, listed)}")
        return ToolOutput(clean(await asyncio.to_thread(_load, skill, args, call.shared_workspace)))

    description = "Read the instructions of a skill, or one of the files that come with it."
    schema = LoadWithArguments if any("$ARGUMENTS" in skill.body for skill in skills) else Load
    return builtin(LOAD_SKILL, description, schema, run, idempotent=True, parallel=True)


def _load(skill: Skill, args: Load, shared: Path | None) -> str:
    try:
        folder = files.real(skill.path.parent, skill.workspace)
        if shared and skill.workspace and not is_shared(shared, folder):
            raise Forbidden("It is outside the workspace's skills.")
        if not args.file:
            beside = "\n".join(_files_beside(folder))
            extra = f"\n\nFiles of this skill, in {skill.path.parent}, which you can read with `file`:\n{beside}"
            body = with_arguments(skill.body, args.arguments if isinstance(args, LoadWithArguments) else "")
            return text_page(body + (extra if beside else ""), args.start_line)
        if "\x00" in args.file or not (path := files.real(folder / args.file)).is_relative_to(folder):
            raise Forbidden("It is outside the skill's folder.")
        if any(part.startswith(".") for part in path.relative_to(folder).parts):
            raise Forbidden("Hidden files are not part of a skill.")
        return text_page(decode(files.read_bytes(path, MAX_FILE_BYTES)), args.start_line)
    except OSError as error:
        raise Invalid(f"{args.file}: {error.strerror}.") from error
    except ScrubjayError as error:
        raise Invalid(f"{args.file or skill.name}: {error}") from error


def _files_beside(root: Path) -> list[str]:
    found: list[str] = []
    for folder, folders, names in islice(os.walk(root), _MAX_LISTED):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__", "node_modules")))
        paths = (Path(folder, name) for name in sorted(names) if not name.startswith("."))
        found += [path.relative_to(root).as_posix() for path in paths]
    return [name for name in found if name.lower() != FILE_NAME.lower()][:_MAX_LISTED]


@lru_cache(maxsize=256)
def shell_tool(toolbox: Toolbox, skills: tuple[Skill, ...]) -> RunnableTool:
    # The workspace is readable already, and a link that the agent plants there must open nothing more.
    folders = [skill.path.parent for skill in skills if not skill.workspace]

    async def run(call: Invocation, args: Command) -> ToolOutput:
        if call.workspace is None:
            raise Invalid("The shell needs a workspace.")
        toolbox.sandbox.check_call(call)
        done = await toolbox.sandbox.shell(
            args.command,
            call.workspace,
            {**call.env, **call.user_env},
            timeout=args.timeout,
            read=folders,
            shared=call.shared_workspace,
            project=call.store.project,
            public_only=await toolbox.sandbox.is_public_only(call),
        )
        ending = done.problem or (f"Exit status {done.code}." if done.code else "")
        text = "\n".join(part.rstrip("\n") for part in (done.stdout, done.stderr, ending) if part)
        return ToolOutput(clean(text) or "(No output.)", ok=not ending)

    return builtin(SHELL, "Run a shell command in your workspace.", Command, run, outside=True)
