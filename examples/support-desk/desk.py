"""Talk to the support desk, one message to a line: python desk.py [CUSTOMER]"""

import asyncio
import sys
from pathlib import Path

import scrubjay

ORDERS = {
    ("ada", "A-100"): "A helmet, 49 euros, delivered 12 days ago.",
    ("bo", "A-101"): "A lamp, 19 euros, delivered 40 days ago.",
}


def find_order(number: str, user_id: str) -> str:  # the server fills in user_id, and the model never sees it
    """Looks up one of this customer's orders.

    Args:
        number: The order's number, such as A-100.
    """
    return ORDERS.get((user_id, number), "This customer has no such order.")


async def main(customer: str = "ada") -> None:
    async with scrubjay.open(db="desk.db", config=Path(__file__).with_name("scrubjay.toml")) as runtime:
        await runtime.add_tool("refunds", find_order, idempotent=True)
        while line := await asyncio.to_thread(sys.stdin.readline):
            ctx = await runtime.build_run_context("triage", user_id=customer)
            result = await runtime.run_agent_turn(ctx, line.strip())
            print(f"{result.agent_name}: {result.error or result.text}", flush=True)


asyncio.run(main(*sys.argv[1:]))
