"""Runs `import --from URL`, and prints what was copied."""

from scrubjay.cli.client import Client, Json
from scrubjay.cli.errors import UsageError
from scrubjay.cli.output import note, print_json, print_table, say
from scrubjay.domain.client_errors import ApiError
from scrubjay.transfer.letta_server.copier import ServerCopier
from scrubjay.transfer.letta_server.inventory import KINDS, take_inventory
from scrubjay.transfer.letta_server.reader import ServerReader

KEY_VARIABLE = "SCRUBJAY_SOURCE_KEY"
_NOT_COPIED = "Runs, steps, usage figures and providers' keys are not copied."


def _chosen(agents: list[Json], references: list[str]) -> list[Json]:
    for reference in references:
        if not any(reference in (agent["id"], agent["name"]) for agent in agents):
            raise UsageError(f"The source has no agent with the name or id {reference!r}.")
    return [agent for agent in agents if not references or {agent["id"], agent["name"]} & set(references)]


def _agents_at(client: Client) -> list[Json]:
    try:
        return ServerReader(client.checked()).agents()
    except ApiError as error:
        if error.status == 401:
            raise ApiError(401, f"{client.url} wants its password. Put it in {KEY_VARIABLE}.") from None
        raise
    except (KeyError, TypeError):
        raise ApiError(502, f"{client.url} doesn't answer as a Letta server does.") from None


def copy_server(source: Client, target: Client, references: list[str], options: Json, as_json: bool) -> int:
    """Returns the exit status: 1 if anything that should have arrived is missing."""
    if source.url == target.url:
        raise UsageError(f"{source.url} is both the source and the server to copy into. Give another with --url.")
    copier = ServerCopier(ServerReader(source), target, options, note)
    copier.check_models()
    try:
        copier.run(_chosen(_agents_at(source), references), everything=not references)
    except KeyboardInterrupt:
        note("Stopped. Run the same command again to go on.")
        raise
    here = None if options["dry_run"] else take_inventory(ServerReader(target), copier.found)
    missing = {kind: sorted(copier.found[kind] - here[kind]) for kind in KINDS} if here is not None else {}
    counts = {KINDS[kind]: (len(copier.found[kind]), here and len(copier.found[kind] & here[kind])) for kind in KINDS}
    problems = copier.failures + [
        f"Missing {KINDS[kind]}: {', '.join(ids[:10])}{' and more' if ids[10:] else ''}"
        for kind, ids in missing.items()
        if ids
    ]
    if as_json:
        both = {kind: {"source": there, "here": arrived} for kind, (there, arrived) in counts.items()}
        print_json({"counts": both, "warnings": list(copier.warnings), "problems": problems})
    else:
        print_table(["kind", "source", "here"], [(kind, *pair) for kind, pair in counts.items()])
        for line in [*(f"warning: {text}" for text in copier.warnings), *problems, _NOT_COPIED]:
            note(line)
        if options["dry_run"]:
            say("This was a dry run. Nothing was stored.")
    return int(bool(problems))
