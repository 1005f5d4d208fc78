"""A heartbeat's prompt, and when it is skipped."""

import re
from datetime import datetime
from pathlib import Path

from scrubjay.context.workspace import files
from scrubjay.context.workspace.bootstrap import MAX_FILE_BYTES
from scrubjay.domain import timing
from scrubjay.domain.errors import ScrubjayError
from scrubjay.domain.schedules import Heartbeat, Job, Target
from scrubjay.gateway.silence import ACK_TOKEN

EVENTS = "heartbeat"  # the backlog key of events that wait for the next heartbeat
MAX_EVENTS = 100
PROMPT = (
    "This is your periodic check-in; nobody has written to you. Go through HEARTBEAT.md if you have it, and leave "
    f"alone what earlier turns have dealt with. If nothing needs the user's attention, answer {ACK_TOKEN} and no more."
)

_BLANK_LINE = re.compile(r"#+(\s.*)?|([-*+]|[0-9]+[.)])(\s*\[[ xX]?\])?|")


def job_for(agent: str, heartbeat: Heartbeat) -> Job:
    channel = None if heartbeat.target == "last" else heartbeat.target
    target = Target("none") if channel == "none" else Target("announce", heartbeat.to, channel)
    return Job(
        name=f"heartbeat:{agent}",
        agent=agent,
        message=heartbeat.prompt or PROMPT,
        every=heartbeat.every,
        session="main",
        model=heartbeat.model,
        delivery=target if heartbeat.target else None,
    )


def reason_to_skip(heartbeat: Heartbeat, workspace: Path | None, timezone: str, now: datetime) -> str | None:
    hours = heartbeat.active_hours
    if hours and not timing.within_hours(hours.start, hours.end, hours.tz or timezone, now):
        return "Outside the active hours."
    if workspace is None or (name := files.named(files.names_in(workspace), "HEARTBEAT.md")) is None:
        return None
    try:
        checklist = files.read_text(workspace / name, MAX_FILE_BYTES, within=workspace)
    except (OSError, ScrubjayError):
        return None
    empty = all(_BLANK_LINE.fullmatch(line.strip()) for line in checklist.splitlines())
    return "HEARTBEAT.md lists nothing to do." if empty else None


def with_events(events: list[str], prompt: str) -> str:
    return "".join(f"[Event] {event}\n" for event in events) + ("\n" if events else "") + prompt
