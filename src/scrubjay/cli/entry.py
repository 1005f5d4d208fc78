"""Finds the command that was asked for, runs it and turns its outcome into an exit status."""

import argparse
import gc
import io
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module

from scrubjay.cli.errors import UsageError
from scrubjay.cli.output import flush, note
from scrubjay.cli.terminal import options
from scrubjay.domain.errors import ScrubjayError

_COMMANDS = os.path.join(os.path.dirname(__file__), "commands")


def main(argv: Sequence[str] | None = None) -> int:
    gc.set_threshold(20_000)  # imports make many objects and little garbage
    words = list(sys.argv[1:] if argv is None else argv)
    _prepare_streams()
    if "_ARGCOMPLETE" in os.environ:
        _complete()
    status = 0
    try:
        try:
            arguments = _parser_for(words).parse_args(_without_command(words), argparse.Namespace(argv=words))
            status = arguments.run(arguments) or 0
        finally:
            flush(sys.stdout)
    except ScrubjayError as error:
        note(f"scrubjay: {error}")
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        pass  # the reader has all it wants
    except OSError as error:
        note(f"scrubjay: {_explain(error)}")
        return 1
    finally:
        with suppress(OSError):
            flush(sys.stderr)
    return status


def _prepare_streams() -> None:
    """Replaces closed streams, which are None. Writing to a closed stdout still fails, so lost output is noticed."""
    sys.stdin = sys.stdin or io.TextIOWrapper(io.BytesIO())
    sys.stdout = sys.stdout or os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
    sys.stderr = sys.stderr or io.StringIO()
    for stream in (sys.stdin, sys.stdout):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")


def _explain(error: OSError) -> str:
    if error.filename:
        return f"{error.filename}: {error.strerror}."
    try:
        os.getcwd()
    except FileNotFoundError:
        return "The working folder no longer exists. Change to another."
    return f"{error.strerror}." if error.strerror else str(error)


def _modules() -> dict[str, str]:
    """Each command's name and its module. A last underscore avoids a keyword, as in `import_`."""
    stems = sorted(name[:-3] for name in os.listdir(_COMMANDS) if name.endswith(".py") and name[0] != "_")
    return {stem.rstrip("_").replace("_", "-"): stem for stem in stems}


def _summary(module: str) -> str:
    """The first line of the module's docstring, read as text so that `--help` imports no command."""
    with open(os.path.join(_COMMANDS, f"{module}.py"), encoding="utf-8") as source:
        return source.readline().strip().strip('"')


def _command_position(words: list[str]) -> int | None:
    """Where the command's name stands. Only `--url` may come before it."""
    first = words[0] if words else ""
    position = 2 if first == "--url" else 1 if first.startswith("--url=") else 0
    return position if position < len(words) and not words[position].startswith("-") else None


def _without_command(words: list[str]) -> list[str]:
    position = _command_position(words)
    if position is None:
        return words
    end = words.index("--", position) if "--" in words[position:] else len(words)
    return words[position + 1 : end] + words[:position] + words[end:]


def _parser_for(words: list[str]) -> argparse.ArgumentParser:
    position = _command_position(words)
    if position is None:
        return _chat_parser()
    name, modules = words[position], _modules()
    if name not in modules:
        from difflib import get_close_matches

        nearest = get_close_matches(name, modules, 1)
        hint = f"Did you mean {nearest[0]!r}?" if nearest else "To send a message, use -p. See --help."
        raise UsageError(f"There is no command {name!r}. {hint}")
    parser = argparse.ArgumentParser(prog=f"scrubjay {name}", description=_summary(modules[name]))
    import_module(f"scrubjay.cli.commands.{modules[name]}").configure(parser)
    return parser


def _chat_parser() -> argparse.ArgumentParser:
    listing = "\n".join(f"  {name:<12}{_summary(module)}" for name, module in _modules().items())
    parser = argparse.ArgumentParser(
        prog="scrubjay",
        usage="scrubjay [OPTIONS]          chat\n"
        "       scrubjay -p TEXT [OPTIONS]  one turn, for scripts\n"
        "       scrubjay COMMAND ...",
        description="AI agents that remember.",
        epilog=f"commands:\n{listing}",
        formatter_class=lambda prog: argparse.RawDescriptionHelpFormatter(prog, max_help_position=28),
        allow_abbrev=False,
    )
    options.configure(parser)
    parser.set_defaults(run=_run_terminal)
    return parser


def _run_terminal(arguments: argparse.Namespace) -> int:
    if arguments.version:
        from importlib.metadata import version

        print(f"scrubjay {version('scrubjay')}")
        return 0
    options.check(arguments)
    if arguments.prompt is None:
        from scrubjay.cli.commands.setup import set_up_if_first_start
        from scrubjay.cli.terminal.chat import loop

        if sys.stdin.isatty() and sys.stdout.isatty():
            set_up_if_first_start(arguments)
        return loop.run(arguments)
    from scrubjay.cli.terminal import headless

    arguments.output_format = arguments.output_format or "text"
    return headless.run(arguments)


def _complete() -> None:
    """Answers the shell's request for completions, and exits."""
    import argcomplete

    parser = _chat_parser()
    commands = parser.add_subparsers()
    typed = os.environ.get("COMP_LINE", "").split()
    for name, module in _modules().items():
        command = commands.add_parser(name, help=_summary(module))
        if name in typed:
            import_module(f"scrubjay.cli.commands.{module}").configure(command)
    argcomplete.autocomplete(parser, always_complete_options=False)
