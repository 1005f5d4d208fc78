"""The results as Markdown. Each part yields paragraphs, and tables as their head and rows."""

LABELS = {
    "direct_to_mock": "The model alone",
    "plain_turn": "Plain turn",
    "first_token": "First streamed token",
    "memory_turn": "Turn with a memory edit",
    "custom_tool_turn": "Turn with a Python tool",
    "history_10": "Turn after 10 messages",
    "history_1000": "Turn after 1,000 messages",
    "create_agent": "Create an agent",
    "list_50_agents": "List 50 agents",
    "concurrent_0ms": "32 agents at once",
    "concurrent_500ms": "32 agents, model takes 0.5 s",
}
SHAPES = {"spread": "2,000 over 2 s", "burst": "2,000 in one instant", "quarter": "500 over 2 s"}
TIMES_THE_PEER = {
    "plain_turn": 50,
    "memory_turn": 50,
    "history_1000": 50,
    "first_token": 40,
    "custom_tool_turn": 100,
    "list_50_agents": 20,
    "concurrent_0ms": 100,
}


def number(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.1f}"


def table(head, rows, targets):
    end = -1 if head[-1] == "Target" and not targets else None
    return "\n".join(f"| {' | '.join(map(str, row[:end]))} |" for row in [head, ["---"] * len(head), *rows])


def verdict(target, met):
    return f"{target}: {'met' if met else '**missed**'}"


def headline(figures):
    if not figures or "failed" in figures:
        return "failed" if figures else ""
    if "turns_per_s" not in figures:
        return f"{number(figures['p50_ms'])} ms"
    return f"{number(figures['turns_per_s'])} turns/s" + (f", {figures['errors']} errors" if figures["errors"] else "")


def times_faster(ours, theirs):
    if all(figures and "failed" not in figures for figures in (ours, theirs)):
        return ours["turns_per_s"] / theirs["turns_per_s"] if "errors" in ours else theirs["p50_ms"] / ours["p50_ms"]
    return None


def spread(ours, theirs):
    """The least and the greatest ratio of a single pass."""
    pairs = zip(ours["passes"], theirs["passes"], strict=True)
    ratios = [mine / other if "errors" in ours else other / mine for mine, other in pairs]
    return f"{number(min(ratios))} to {number(max(ratios))}"


def share(figures, who):
    return f"{figures[f'{who}_cpu_share']:.0%}" if f"{who}_cpu_share" in figures else ""


def turns(servers):
    speeds, costs = [], []
    for case, label in LABELS.items():
        ours, floor, peer = (servers.get(name, {}).get(case) for name in ("scrubjay", "floor", "peer"))
        ratio, wanted = times_faster(ours, peer), TIMES_THE_PEER.get(case)
        target = verdict(f"{wanted}×", ratio >= wanted) if ratio and wanted else ""
        if ours or floor:
            against = [f"{number(ratio)}×", spread(ours, peer)] if ratio else ["", ""]
            speeds.append([label, *map(headline, (ours, floor, peer)), *against, target])
        if ours and "failed" not in ours:
            cpu = [ours["cpu_ms"], ours["children_cpu_ms"], *((other or {}).get("cpu_ms") for other in (floor, peer))]
            cells = ["" if value is None else f"{number(value)} ms" for value in (ours["p95_ms"], *cpu)]
            costs.append([label, *cells, share(ours, "client"), share(ours, "model")])
    yield ["Median", "Scrubjay", "Floor", "Peer", "Against the peer", "In single passes", "Target"], speeds
    plain = servers["floor"].get("plain_turn"), servers["scrubjay"].get("plain_turn")
    if over := times_faster(*plain):
        row = ["Plain turn", f"{over:.1f}", spread(*plain), verdict("2 at most", over <= 2)]
        yield ["Median", "Times the floor's", "In single passes", "Target"], [row]
    head = ["Case", "Scrubjay's p95", "Its CPU", "Its children's CPU", "Floor's CPU", "Peer's CPU"]
    yield [*head, "Client's share of a core", "Model's share"], costs


def frameworks(sides):
    ours, rows = sides["Scrubjay"], []
    for name, side in sides.items():
        median, cpu = side["p50_ms"] / ours["p50_ms"], side["cpu_ms"] / ours["cpu_ms"]
        times = [f"{number(side['p50_ms'])} ms", f"{median:.1f}×", f"{number(side['cpu_ms'])} ms", f"{cpu:.1f}×"]
        memory = [f"{number(side[key])} MiB" for key in ("idle_mib", "after_mib", "at_rest_mib")]
        targets = {"median 6×": median >= 6, "CPU 4×": cpu >= 4, "less memory": ours["after_mib"] < side["after_mib"]}
        target = "; ".join(verdict(*each) for each in targets.items()) if name == "Agno" else ""
        rows.append([f"{name} {side['version']}".strip(), *times, f"{side['start_s']:.2f} s", *memory, target])
    head = [f"{ours['n']} plain turns", "Median", "Times ours", "CPU a turn", "Times ours", "Start", "Memory at first"]
    yield [*head, "When the work is done", "30 s later", "Target"], rows


def start(figures):
    def row(label, key, unit, limit=None):
        value = figures[key]
        shown = f"{value:.2f}" if unit == "s" else number(value)
        return [label, f"{shown} {unit}", verdict(f"under {limit} {unit}", value < limit) if limit else ""]

    rows = [
        row("Start to healthy, new store", "first_start_s", "s", 1),
        row("Start to healthy, again", "start_s", "s", 1),
        row("The first turn after a start", "first_turn_ms", "ms"),
        row("Memory when idle", "idle_mib", "MiB", 80),
        row("Most memory after a turn and a passage, with the embedder's process", "peak_after_a_turn_mib", "MiB"),
        row("Memory when idle again", "idle_after_a_turn_mib", "MiB", 80),
    ]
    yield ["Start and memory", "Scrubjay", "Target"], rows


def streams(servers):
    rows = []
    for name in ("scrubjay", "floor"):
        for shape, label in SHAPES.items():
            wave = servers[name][shape]
            met = not wave["errors"] and wave["peak_mib"] < 500 and wave["p99_ms"] < 100
            times = [f"{number(wave[key])} ms" for key in ("p50_ms", "p99_ms", "cpu_ms")]
            target = verdict("no errors, 500 MiB, 100 ms", met) if name == "scrubjay" and shape != "quarter" else ""
            counts = [f"{wave['most_open']:,}", wave["errors"], f"{number(wave['peak_mib'])} MiB"]
            rows.append([f"{name.title()}, {label}", *counts, *times, target])
    head = ["Streams", "Open at once", "Errors", "Most memory", "Added, median", "Added, p99", "CPU each", "Target"]
    yield head, rows


def handoff(figures):
    move, tool = figures["handoff"]["p50_ms"], figures["tool_step"]["p50_ms"]
    row = [f"{move:.2f} ms", f"{tool:.2f} ms", f"{move / tool:.2f}", verdict("1 at most", move <= tool)]
    yield ["Turn with a handoff", "Turn with a memory edit", "Ratio", "Target"], [row]


def embedded(sides):
    others = [side for side in sides if side != "scrubjay"]
    rows = []
    for case, label in {"plain_turn": "Plain turn", "tool_turn": "Turn with a function as its tool"}.items():
        ours, *theirs = (sides[side][case]["p50_ms"] for side in ("scrubjay", *others))
        target = [f"{min(theirs) / ours:.1f}×", verdict("ahead", ours < min(theirs))] if theirs else []
        rows.append([label, *(f"{number(value)} ms" for value in (ours, *theirs)), *target])
    names = [f"LangGraph {sides[side]['version']}, `{'ainvoke' if 'async' in side else 'invoke'}`" for side in others]
    yield ["Embedded", "Scrubjay", *names, *(["Against the faster", "Target"] if others else [])], rows


def prefix(figures):
    rows = []
    for name, run in figures.items():
        repeated = run["repeated_share"]
        counts = [run["requests"], run["prefix_breaks"], f"{repeated:.1%}"]
        rows.append([name.replace("_", " ").capitalize(), *counts, verdict("90%", repeated >= 0.9)])
    yield ["200 turns", "Requests", "Times the prefix changed", "Bytes that repeat the prefix", "Target"], rows


def scale(figures):
    rows = []
    for case, sizes in figures["median_ms"].items():
        ratio, times = sizes["full"] / sizes["tenth"], [f"{number(sizes[size])} ms" for size in ("tenth", "full")]
        rows.append([case.replace("_", " ").capitalize(), *times, f"{ratio:.2f}", verdict("1.5", ratio <= 1.5)])
    full = f"{figures['agents']:,} agents, {figures['messages']:,} messages ({figures['file_mib']:,} MiB)"
    yield ["Large store", "A tenth", full, "Ratio", "Target"], rows


def endurance(figures):
    rows = []
    for tenth in (figures["tenths"][n] for n in (0, 2, 4, 7, 9)):
        memory = [f"{number(tenth[key])} MiB" for key in ("server_mib", "with_children_mib")]
        sizes = [f"{tenth[f'{name}_bytes_per_turn']:,}" for name in ("said", "prompt", "stored")]
        rows.append([f"{tenth['turns']:,}", number(tenth["turns_per_s"]), *memory, *sizes])
    yield ["After turns", "Turns/s", "Memory", "With children", "Bytes said a turn", "Prompted", "Stored"], rows
    tables = ", ".join(f"`{name}` {size:,}" for name, size in figures["table_bytes_per_turn"].items())
    yield f"Bytes stored a turn, by table with its indexes: {tables}."


def markdown(results, targets=True):
    """The manual shows the figures without their targets."""
    pieces = []
    if machine := results.get("machine"):
        line = "{cpu}, {cores} cores, {memory_gib} GiB; Linux, Python {python}, SQLite {sqlite}."
        pieces.append(line.format(**machine))
    for part in (turns, frameworks, start, streams, scale, endurance, prefix, handoff, embedded):
        if result := results.get(part.__name__):
            pieces += [each if isinstance(each, str) else table(*each, targets) for each in part(result["figures"])]
            if result["size"] != 1 and part not in (turns, start, prefix):
                pieces.append(f"**That was measured at {result['size']:g} times the usual size.**")
            if not result["embedder"]:
                pieces.append("That was measured with the local embedder off.")
    return "\n\n".join(pieces) + "\n"
