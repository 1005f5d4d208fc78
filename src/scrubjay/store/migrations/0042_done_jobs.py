"""Jobs that were made when `delete_after_run` was true by default keep that value. The config's are read anew."""

import json

from scrubjay.store.sql import Tx


async def upgrade(tx: Tx) -> None:
    for id, data in await tx.rows("SELECT id, data FROM schedules WHERE source IN ('api', 'message', 'agent')"):
        schedule = json.loads(data)
        schedule["job"].setdefault("delete_after_run", True)
        data = json.dumps(schedule, ensure_ascii=False, separators=(",", ":"))
        await tx.rows("UPDATE schedules SET data = ? WHERE id = ?", data, id)
