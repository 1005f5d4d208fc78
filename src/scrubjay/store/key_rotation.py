"""Encrypts every stored secret again, under a new key."""

import os
from pathlib import Path

import apsw

from scrubjay.domain.errors import Unavailable
from scrubjay.domain.records import DEFAULT_PROJECT
from scrubjay.store.backends.sqlite import SqliteDatabase
from scrubjay.store.backends.sqlite_transactions import translate
from scrubjay.store.connect import key_file
from scrubjay.store.sql import Database, Dialect, Sql, Store, Tx
from scrubjay.store.vault import Vault, key_in_file, with_fallback, write_key

_UNFINISHED = "The new key is in use, but old ciphertext may be left in the file, so run this again."
_SEALED_TABLES: dict[Dialect, str] = {
    "sqlite": """
        SELECT t.name FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table' AND c.name = 'sealed'
    """,
    "postgres": """
        SELECT table_name FROM information_schema.columns
        WHERE table_schema = current_schema() AND column_name = 'sealed'
    """,
}


async def _decrypted(sql: Sql, lock: str = "") -> dict[str, list[tuple[int, bytes]]]:
    """Each table's secrets, by the `seq` of their rows."""
    found: dict[str, list[tuple[int, bytes]]] = {}
    for table in sorted(name for (name,) in await sql.rows(_SEALED_TABLES[sql.dialect])):
        found[table] = []
        query = f"SELECT seq, id, sealed FROM {table} WHERE sealed IS NOT NULL ORDER BY seq{lock}"
        for seq, id, sealed in await sql.rows(query):
            try:
                found[table].append((seq, sql.vault.unseal(sealed)))
            except Unavailable:
                raise Unavailable(
                    f"Nothing was changed: the secrets of {id} can't be decrypted. Give the key that they were stored "
                    "with. If it is lost, drop them with this SQL: "
                    f"UPDATE {table} SET sealed = NULL WHERE id = '{id}'"
                ) from None
    return found


async def reencrypt(db: Database, vault: Vault) -> int:
    """Encrypts all under `vault`, in one transaction. Returns the number of rows."""

    async def work(tx: Tx) -> int:
        found = await _decrypted(tx, tx.for_update)
        for table, rows in found.items():
            await tx.many(f"UPDATE {table} SET sealed = ? WHERE seq = ?", [(vault.seal(p), seq) for seq, p in rows])
        return sum(map(len, found.values()))

    count = await db.write(DEFAULT_PROJECT, work)
    if isinstance(db, SqliteDatabase):
        # Splitting a page leaves copies of its rows in unused space, which only rewriting the file clears.
        try:
            db.writer.execute("PRAGMA temp_store=FILE; VACUUM")
        except apsw.Error as error:
            raise Unavailable(f"{_UNFINISHED} {translate(error)}") from error
        if not await db.wipe():
            raise Unavailable(f"{_UNFINISHED} Another program is reading the store.")
    return count


async def rotate_key_file(db: Database, store: Path) -> int:
    """The file holds both keys until the store is rewritten, so a crash at any point leaves every secret readable."""
    await _decrypted(Store(db, DEFAULT_PROJECT))
    path, key = key_file(store), os.urandom(32).hex()
    write_key(path, with_fallback(key, key_in_file(path)))
    count = await reencrypt(db, Vault(lambda: key))
    write_key(path, key)
    return count
