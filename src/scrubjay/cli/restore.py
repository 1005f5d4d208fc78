"""The steps of `db restore` and `db reconcile`, and what they tell the user."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path

from scrubjay.cli import local_server
from scrubjay.cli.errors import UsageError
from scrubjay.cli.output import note
from scrubjay.domain.errors import Conflict
from scrubjay.domain.home import home_folder, scope_folder, store_address
from scrubjay.domain.records import DEFAULT_PROJECT
from scrubjay.gateway.reconcile import Reconciled, reconcile
from scrubjay.store.backup import reconcile as reconciling
from scrubjay.store.backup import snapshot
from scrubjay.store.connect import is_postgres, open_database, printable
from scrubjay.store.sql import Store
from scrubjay.transfer.backup.files import FileRestore, Installation
from scrubjay.transfer.users.erase import FoldersOf


def restore(file: Path, store: Path, config: Path | None) -> None:
    home = home_folder(os.environ)
    with suppress(OSError):  # whatever then fails for want of it says so
        home.mkdir(mode=0o700, parents=True)
    # A backup that is restored to a new file, or beside a running server, is there to be looked at.
    in_use = store.exists() or str(store) == store_address(os.environ)
    files = FileRestore(Installation(home, store, config), in_use and not local_server.running(home), note)
    reports = []

    def prepare(draft: Path) -> None:
        files.unpack(draft)
        reports.append(asyncio.run(_reconcile(str(draft), str(store), files.unpacked_folders_of)))
        files.put_in_place()

    with files.undone_on_failure():
        replaced = snapshot.restore(file, store, prepare)
    note(f"Restored {store} from {file}." + (f" What was there is now {replaced}." if replaced else ""))
    _tell(reports[0])


def reconcile_postgres(url: str, replaces: str | None) -> None:
    if not is_postgres(url):
        raise UsageError("The restored database is a postgresql:// URL. For a file, `db restore` does this itself.")
    if replaces and printable(replaces) == printable(url):
        raise UsageError("--replaces names the database that was in use before, not the restored one.")
    home, replaced = home_folder(os.environ), replaces and store_address(os.environ, replaces)
    report = asyncio.run(_reconcile(url, replaced, lambda id: [scope_folder(home, id)]))
    note(f"{printable(url)} is ready to serve.")
    _tell(report)


async def _reconcile(address: str, replaced: str | None, folders_of: FoldersOf) -> Reconciled:
    db = await open_database(address)
    try:
        if db.dialect == "postgres" and await reconciling.is_served(Store(db, DEFAULT_PROJECT)):
            raise Conflict(f"A server is using {printable(address)}. Stop it first.")
        return await reconcile(db, replaced, folders_of)
    finally:
        await db.close()


def _tell(report: Reconciled) -> None:
    for what, count in report.counts.items():
        if count:
            note(f"{what.capitalize()}: {count}.")
    if report.problem:
        note(f"{report.problem}, so work that may have been done since the backup was dropped.")
    if not report.knows_access:
        note(
            "Keys, access tokens and pairings that were revoked after the backup may work again. Before others can "
            "reach the server, check `scrubjay keys list`, `scrubjay pairing list` and /v1/client-side-access-tokens."
        )
