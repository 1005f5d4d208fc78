"""Plays scenarios through a real model, and counts right answers, junk facts and model calls.

    python benchmarks/real_memory.py [--model local/smollm3-3b] [--set tuning|later] [--memory on|off] [NAME ...]

Each scenario gets a new assistant, made as `scrubjay agents create` makes it. `off` is the same one with facts and
recall turned off. Results are added to benchmarks/results/real_memory.json as they come, so a run can be done in parts.
`--report` only prints the table.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import tomllib
from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.support.server import Server

SCENARIOS = Path(__file__).with_name("memory_scenarios.toml")
RESULTS = Path(__file__).parent / "results" / "real_memory.json"
PAUSE = "--"
PASSED_ON = re.compile("^(HF|XDG|SCRUBJAY_(MODEL|LOCAL))_|_(API_KEY|BASE_URL|PROXY)$")
UNKNOWN = (
    r"(?:n't|not|never) (?:\w+ ){0,2}(?:know|have|sure|told|tell|mention|shared?|provide|remember|recall|aware|say|find"
    r"|specif|access|able|determine)|no (?:\w+ )?(?:information|record|memory|details|idea|way)|cannot|can't|unable"
)


def pattern(text, today):
    def date(found):
        day = today + timedelta(int(found[1]))
        return rf"(?:{day}|\b0?{day.day}(?:st|nd|rd|th)? (?:of )?{day:%B}|{day:%B} 0?{day.day}(?!\d))"

    return re.compile(re.sub(r"\{day:(-?\d+)\}", date, text).replace("{unknown}", UNKNOWN), re.IGNORECASE | re.DOTALL)


class Play:
    """One scenario with one new agent."""

    def __init__(self, server, model, memory):
        self.http, self.conversations, self.users, self.transcript = server.http, {}, set(), []
        self.memory, self.turn_calls = memory == "on", 0
        command = [sys.executable, "-m", "scrubjay", "agents", "create", "jay", "--model", model, "--json"]
        self.agent = json.loads(subprocess.check_output(command, env=server.env | {"SCRUBJAY_URL": server.url}))
        self.path = f"/v1/agents/{self.agent['id']}"
        if not self.memory:
            self.call("PATCH", self.path, {"profile": self.agent["profile"] | {"facts": False, "recall": 0}})

    def call(self, method, path, body=None, user=None, **query):
        reply = self.http.request(method, path, json=body, params=query | ({"user_id": user} if user else {}))
        if reply.is_error:
            raise RuntimeError(f"{path}: {reply.text}")
        return reply.json()

    def say(self, line):
        user, text = re.fullmatch(r"(?:(\w+)> )?(.*)", line, re.DOTALL).groups()
        self.users.add(user)
        if user not in self.conversations:
            opened = self.call("POST", "/v1/conversations/", {}, user, agent_id=self.agent["id"])
            self.conversations[user] = opened["id"]
        path = f"/v1/conversations/{self.conversations[user]}/messages"
        reply = self.call("POST", path, {"input": text, "streaming": False}, user)
        self.turn_calls += reply["usage"]["step_count"]
        calls = [f"[{each['tool_call']['name']}]" for each in reply["messages"] if each.get("tool_call")]
        answer = "\n".join(each["content"] for each in reply["messages"] if each["message_type"] == "assistant_message")
        self.transcript += [line, " ".join([*calls, answer])]
        return answer

    def pause(self, extract=True):
        self.conversations.clear()
        for user in self.users if self.memory and extract else ():
            self.call("POST", f"{self.path}/facts/extract", user=user)

    def calls(self):
        return sum(row["calls"] for row in self.call("GET", "/v1/usage", agent_id=self.agent["id"]))

    def facts(self):
        lists = (self.call("GET", f"{self.path}/facts", user=user, include_superseded=True) for user in self.users)
        return [fact["text"] for listed in lists for fact in listed]


def play(server, model, memory, scenario):
    began, game = time.monotonic(), Play(server, model, memory)
    try:
        for line in scenario["say"]:
            game.pause() if line == PAUSE else game.say(line)
        game.pause(extract=not scenario.get("soon"))
        answer = game.say(scenario["ask"]).replace("’", "'")
    except RuntimeError as error:
        game.transcript.append(str(error))
        answer = ""
    today, facts = datetime.now(ZoneInfo(game.agent["timezone"])).date(), game.facts()
    fact_calls = game.calls() - game.turn_calls
    game.call("DELETE", game.path)
    wrong = pattern(scenario.get("wrong", "(?!)"), today).search(answer)
    return {
        "kind": scenario["kind"],
        "right": all(pattern(each, today).search(answer) for each in scenario["right"]) and not wrong,
        "facts": facts,
        "junk": [fact for fact in facts if not any(pattern(p, today).search(fact) for p in scenario.get("facts", ()))],
        "turn_calls": game.turn_calls,
        "fact_calls": fact_calls,
        "seconds": round(time.monotonic() - began),
        "transcript": game.transcript,
    }


def report(results):
    print("| Scenarios | Facts and recall | Right | Junk facts | Calls in turns | Calls for facts |")
    print("| --- " * 6 + "|")
    for group in ("tuning", "later"):
        for memory, played in results.items():
            if rows := [row for name, row in played.items() if name.startswith(f"{group}.")]:
                right, turns, calls = (sum(row[key] for row in rows) for key in ("right", "turn_calls", "fact_calls"))
                junk, facts = (sum(len(row[key]) for row in rows) for key in ("junk", "facts"))
                print(f"| {group} | {memory} | {right} of {len(rows)} | {junk} of {facts} | {turns} | {calls} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", help="only these scenarios")
    parser.add_argument("--model", default="local/smollm3-3b")
    parser.add_argument("--set", choices=("tuning", "later"))
    parser.add_argument("--memory", choices=("on", "off"))
    parser.add_argument("--results", type=Path, default=RESULTS)
    parser.add_argument("--report", action="store_true")
    args = parser.parse_args()
    stored = json.loads(args.results.read_text()) if args.results.exists() else {}
    results = stored.setdefault(args.model, {})
    chosen = {
        f"{group}.{name}": scenario
        for group, scenarios in tomllib.loads(SCENARIOS.read_text(encoding="utf-8")).items()
        for name, scenario in scenarios.items()
        if args.set in (None, group) and name in (args.names or [name])
    }
    if not args.report:
        own = {name: value for name, value in os.environ.items() if PASSED_ON.search(name)}
        env = {"HOME": str(Path.home()), "HF_HUB_OFFLINE": None, "XDG_CACHE_HOME": None, **own}
        with tempfile.TemporaryDirectory() as home, Server(Path(home), config="[search]\n", env=env) as server:
            server.http.timeout = 3600
            # Scenarios with users come last, as each user's prompt takes the others' out of the model's cache.
            for memory in [args.memory] if args.memory else ["on", "off"]:
                for name, scenario in sorted(chosen.items(), key=lambda item: item[1]["kind"] == "two users"):
                    row = results.setdefault(memory, {})[name] = play(server, args.model, memory, scenario)
                    print(memory, name, json.dumps(row, ensure_ascii=False), flush=True)
                    args.results.write_text(json.dumps(stored, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
    report(results)


if __name__ == "__main__":
    main()
