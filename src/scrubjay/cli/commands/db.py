"""Restore a backup, or move the store to PostgreSQL."""

from argparse import ArgumentParser
from pathlib import Path

from scrubjay.cli.command import group
from scrubjay.cli.errors import UsageError
from scrubjay.cli.output import note, print_table
from scrubjay.cli.store_file import add_config_option, add_db_option, config_in_use, store_file
from scrubjay.domain.errors import Invalid
from scrubjay.domain.home import expanded


def configure(parser: ArgumentParser) -> None:
    add = group(parser)
    restoring, copying = add("restore", restore), add("copy", copy)
    restoring.add_argument("file", type=Path, metavar="FILE", help="made by `scrubjay backup`")
    copying.add_argument("source", nargs="?", metavar="STORE", help="default: the file that `serve` would use")
    copying.add_argument("target", metavar="URL", help="an empty database, as postgresql://USER@HOST/NAME")
    add_db_option(restoring)
    add_config_option(restoring)
    reconciling = add("reconcile", reconcile)
    reconciling.add_argument("restored", metavar="URL", help="the database that pg_restore has filled")
    reconciling.add_argument("--replaces", metavar="URL", help="the database that was in use until now")


def restore(file: Path, db: str | None, config: Path | None) -> None:
    """Put a backup in place of the store and its files, which are kept under other names. Stop the server first."""
    from scrubjay.cli import restore as restoring

    restoring.restore(expanded(file), store_file(db), config_in_use(config))


def reconcile(restored: str, replaces: str | None) -> None:
    """After pg_restore: carry revocations over, and cancel what would be done twice. Stop the servers first."""
    from scrubjay.cli import restore as restoring

    restoring.reconcile_postgres(restored, replaces)


def copy(source: str | None, target: str) -> None:
    """Copy a SQLite store into an empty PostgreSQL database, and verify the copy. Stop the server first."""
    import asyncio

    from scrubjay.store.connect import is_postgres, key_file, printable

    if not is_postgres(target):
        raise UsageError("The target is a postgresql:// URL. To copy the store to a file: scrubjay backup FILE")
    store = store_file(source)
    if not store.is_file():
        raise Invalid(f"There is no store at {store}.")
    counts = asyncio.run(_copy(store, target))
    print_table(["table", "rows"], sorted(item for item in counts.items() if item[1]), empty="The store is empty.")
    note(f"Copied {store} to {printable(target)}, and compared every row.")
    if key_file(store).exists():
        note(f"Its secrets are encrypted. On every node, set SCRUBJAY_SECRET_KEY to the content of {key_file(store)}.")


async def _copy(store: Path, url: str) -> dict[str, int]:
    from contextlib import AsyncExitStack

    from scrubjay.store.backup.postgres_copy import copy_store
    from scrubjay.store.connect import open_database, open_sqlite

    async with AsyncExitStack() as opened:
        source = await open_sqlite(str(store))
        opened.push_async_callback(source.close)
        target = await open_database(url)
        opened.push_async_callback(target.close)
        return await copy_store(source, target)
