"""Talk to the support desk, one message to a line: python desk.py [CUSTOMER]"""

import asyncio
import sys
from pathlib import Path

import scrubjay

ORDERS = {"A-100": "A helmet, 49 euros, delivered 12 days ago."}


def find_order(number: str) -> str:
    """Looks up an order.

    Args:
        number: The order's number, such as A-100.
    """
    return ORDERS.get(number, "There is no such order.")


async def main(customer: str = "guest") -> None:
    async with scrubjay.open(db="desk.db", config=Path(__file__).with_name("scrubjay.toml")) as runtime:
        await runtime.add_tool("refunds", find_order, idempotent=True)
        while line := await asyncio.to_thread(sys.stdin.readline):
            ctx = await runtime.build_run_context("triage", session_key=f"customer:{customer}")
            result = await runtime.run_agent_turn(ctx, line.strip())
            print(f"{result.agent_name}: {result.error or result.text}", flush=True)


asyncio.run(main(*sys.argv[1:]))
