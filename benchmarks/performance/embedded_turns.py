"""Times turns inside this process, and prints the samples as JSON.

    python embedded_turns.py scrubjay|langgraph|langgraph_async FILE ROUNDS TURNS

It imports nothing of the project at the top, as LangGraph is in an environment of its own. The model's address comes
from OPENAI_BASE_URL. Each side fsyncs every step to FILE before it goes on.
"""

import asyncio
import json
import sqlite3
import sys
import time
from contextlib import asynccontextmanager
from importlib.metadata import version

SYSTEM = "You are brief and kind. The user's name is Ada."
CASES = {"plain_turn": ("hello", "echo: hello"), "tool_turn": ('CALL add {"a": 40, "b": 2}', "done: 42")}
DURABLE = "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL"


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@asynccontextmanager
async def scrubjay_turns(file):
    import scrubjay

    async with scrubjay.open(file) as runtime:
        agent = await runtime.create_agent("bench", model="openai/gpt-4o-mini", system=SYSTEM, tools=[add])

        async def turn(thread, text):
            return (await runtime.run_agent_turn(await runtime.build_run_context(agent, thread), text)).text

        yield turn


def graph(ask, checkpointer):
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    builder = StateGraph(MessagesState).add_node("model", ask).add_node("tools", ToolNode([add]))
    builder.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    return builder.compile(checkpointer=checkpointer)


def chat_model():
    from langchain_openai import ChatOpenAI

    return ChatOpenAI(model="gpt-4o-mini", use_responses_api=False).bind_tools([add])


def invocation(thread, text):
    return {"input": {"messages": [("user", text)]}, "config": {"configurable": {"thread_id": thread}}}


@asynccontextmanager
async def langgraph_turns(file):
    from langgraph.checkpoint.sqlite import SqliteSaver

    model, connection = chat_model(), sqlite3.connect(file, check_same_thread=False)
    connection.executescript(DURABLE)

    def ask(state):
        return {"messages": [model.invoke([("system", SYSTEM), *state["messages"]])]}

    async def turn(thread, text):
        return app.invoke(**invocation(thread, text), durability="sync")["messages"][-1].content

    app = graph(ask, SqliteSaver(connection))
    yield turn


@asynccontextmanager
async def langgraph_async_turns(file):
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

    async def ask(state):
        return {"messages": [await model.ainvoke([("system", SYSTEM), *state["messages"]])]}

    async def turn(thread, text):
        return (await app.ainvoke(**invocation(thread, text), durability="sync"))["messages"][-1].content

    async with AsyncSqliteSaver.from_conn_string(file) as saver:
        await saver.conn.executescript(DURABLE)
        model, app = chat_model(), graph(ask, saver)
        yield turn


SIDES = {"scrubjay": scrubjay_turns, "langgraph": langgraph_turns, "langgraph_async": langgraph_async_turns}


async def time_case(turn, case, rounds, turns):
    (text, expected), seconds, cpu = CASES[case], [], time.process_time()
    for thread in range(rounds):
        for _ in range(turns):
            started = time.perf_counter()
            answer = await turn(f"{case}-{thread}", text)
            seconds.append(time.perf_counter() - started)
            if answer != expected:
                sys.exit(f"{text!r} was answered with {answer!r}")
    return {"seconds": seconds, "cpu_ms": round((time.process_time() - cpu) * 1000 / len(seconds), 2)}


async def main(side, file, rounds, turns):
    async with SIDES[side](file) as turn:
        for text, _ in CASES.values():
            await turn("warm-up", text)
        cases = {case: await time_case(turn, case, int(rounds), int(turns)) for case in CASES}
    print(json.dumps({"version": version(side.partition("_")[0]), "cases": cases}))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
