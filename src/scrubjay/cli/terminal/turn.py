"""One turn as the user sees it: several runs, with local tools between them, over a connection that may drop."""

import os
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from itertools import count

from scrubjay.cli.client import EventStream, Json
from scrubjay.cli.terminal import attachments
from scrubjay.cli.terminal.approvals import Approver, denial
from scrubjay.cli.terminal.instructions import Instructions
from scrubjay.cli.terminal.listener import Listener, SubtaskListener
from scrubjay.cli.terminal.local import folder
from scrubjay.cli.terminal.local.tools import LocalTools
from scrubjay.cli.terminal.messages import CALL_TYPES, OpenCalls, ToolCall, text_of
from scrubjay.cli.terminal.session import Session
from scrubjay.domain.client_errors import ApiError, Unreachable
from scrubjay.domain.errors import Invalid, ScrubjayError

_RECONNECT_TIMEOUT = 60  # seconds for which a lost server is tried again
_FIND_TIMEOUT = 5
_SUBTASK_STEPS = 100
_TEMPORARY_STATUSES = (502, 503, 504)
_USAGE_FIELDS = ("prompt_tokens", "completion_tokens", "total_tokens", "cached_input_tokens", "step_count")
# Letta's servers tell these two refusals from other errors only by their words.
_PENDING, _BUSY = "waiting for approval", "is currently being processed"


def _otid() -> str:
    return os.urandom(16).hex()


class Turn:
    def __init__(
        self, session: Session, listener: Listener, max_steps: int | None = None, *, is_subtask: bool = False
    ) -> None:
        self._session, self._listener, self._max_steps = session, listener, max_steps
        self.cancelled = threading.Event()
        self.accepted = threading.Event()  # by the server
        tools = LocalTools(
            session.tool_state,
            self.cancelled.is_set,
            session.seen_files,
            max_output=session.max_output,
            show_output=listener.output,
            run_subtask=None if is_subtask else self._run_subtask,
        )
        self._approver = Approver(session, listener, self.cancelled, tools)
        self._subtask: Turn | None = None
        if not is_subtask:
            session.tool_state.edits.begin_turn()
        self._instructions = Instructions(session)
        self._calls = OpenCalls()
        self._stream: EventStream | None = None
        self._request: Json | None = None  # the body of the request that is under way
        self._run_id: str | None = None
        self._seq = 0
        self._reply_id: str | None = None
        self.reply = ""  # the last assistant message
        self.files: list[str] = []  # where those that the agent sent were saved
        self.costs: list[float | None] = []  # of each run; None where the price is unknown
        self.stop_reason = ""
        self.error: str | None = None
        self.usage: Counter[str] = Counter()
        self.context_tokens = 0

    def send(self, content: str | list[Json]) -> None:
        self._with_claim(lambda: self._send(content))

    def steering_request(self, content: str | list[Json]) -> Json:
        """The body of a send that joins this turn at its next step, or else is a turn like it."""
        return self._body([{"role": "user", "content": content, "otid": _otid()}]) | {"steer": True}

    def follow_steering(self, request: Json) -> None:
        """Sends it again, which only joins its run. If an earlier turn took the message in, that ends at once."""

        def follow() -> None:
            self._run_request(request)
            self._answer_calls()

        self._with_claim(follow)

    def _with_claim(self, action: Callable[[], None]) -> None:
        for attempt in count():
            with self._session.claim() as claimed:
                if claimed:
                    action()
                    return
            if not self._wait(attempt, 0.1):
                return

    def _wait(self, attempt: int, seconds: float) -> bool:
        """Returns False if the user cancels."""
        if attempt == 0:
            self._listener.notice("Waiting for another turn of this conversation to end.")
        if self.cancelled.wait(seconds):
            self.error, self.stop_reason = None, "cancelled"
        return not self.cancelled.is_set()

    def _send(self, content: str | list[Json]) -> None:
        messages = [
            {**message, "otid": _otid()}
            for message in (*self._instructions.news(), {"role": "user", "content": content})
        ]
        self._run(messages)
        if self.error and _PENDING in self.error and (calls := self._session.pending_calls()):
            self._listener.notice("Denied a tool call that was left waiting by an earlier turn.")
            denials = [denial(call, "The user moved on without answering.") for call in calls]
            self._run([_approval(denials), *messages])
        if self.error or self.cancelled.is_set():  # the model may not have got them
            self._session.last_news = ""
        elif attachments.has_files(content) and self._run_id:
            for problem in attachments.problems(self._session.client, self._run_id):
                self._listener.notice(problem)
        self._answer_calls()

    def rejoin(self, run_id: str) -> None:
        """Follows a run that an earlier start left behind."""
        self._run_id = run_id
        self._follow({})
        self._answer_calls(resumed=True)

    def resume(self, calls: list[ToolCall], run_id: str | None) -> None:
        """Takes up the approval request that an earlier start left behind."""
        self._calls.open = {call.id: call for call in calls}
        self._run_id, self.stop_reason = run_id, "requires_approval"
        self.accepted.set()
        self._answer_calls(resumed=True)

    def cancel(self) -> None:
        """May be called from any thread. The turn's own thread tells the server."""
        self.cancelled.set()
        if subtask := self._subtask:
            subtask.cancel()
        if self._run_id and (stream := self._stream):
            stream.abort()

    def abandon(self) -> None:
        """Cancels the run now, for a caller that was interrupted or can't go on."""
        self.stop_reason = "cancelled"
        if self._subtask:
            self._subtask.abandon()
        if self._request and not self._run_id:
            self._run_id = self._find_run(self._request)
        if self._run_id:
            path = f"/v1/agents/{self._session.agent_id}/messages/cancel"
            with suppress(ApiError):  # it had just ended
                self._session.client.post(path, {"run_ids": [self._run_id]})

    def _find_run(self, request: Json) -> str | None:
        """The server may have accepted a request before its first event arrived. A resend joins that run."""
        with suppress(ApiError, Unreachable):
            events = self._session.client.with_timeout(_FIND_TIMEOUT).stream(f"{self._session.path}/messages", request)
            return next((event["run_id"] for event in events if event.get("run_id")), None)
        return None

    def _answer_calls(self, resumed: bool = False) -> None:
        while self.stop_reason == "requires_approval" and (calls := self._calls.awaiting_answer()):
            if self._max_steps and self.usage["step_count"] >= self._max_steps:
                self.abandon()
                self.stop_reason = "max_steps"
                return
            answers = self._approver.answer_all(calls, resumed)
            resumed = False
            for answer in answers:
                if not answer.get("approve"):  # the denial is on screen already, so skip the server's copy
                    del self._calls.open[answer["tool_call_id"]]
            if self.cancelled.is_set() and self._run_id and all(answer["type"] != "tool" for answer in answers):
                self.abandon()
                return
            # Even after a cancel: the agent must learn what the tools that did run have done.
            self._run([_approval(answers)])

    def _run_subtask(self, task: str) -> str:
        """In a conversation of its own, with this turn's tools, permissions and steps."""
        steps = self._max_steps - self.usage["step_count"] if self._max_steps else _SUBTASK_STEPS
        if steps < 2:
            raise Invalid("The turn has too few steps left for a sub-task.")
        self._listener.notice(f"Sub-task: {' '.join(task.split())[:200]}")
        session = self._session.for_subtask(task)
        turn = self._subtask = Turn(session, SubtaskListener(self._listener), steps - 1, is_subtask=True)
        if not self.cancelled.is_set():
            turn._send([folder.attached(f"{task}\n\nEnd with a short report for the agent that gave you this task.")])
        self._subtask = None
        self.usage.update(turn.usage)
        self.costs += turn.costs
        if turn.cancelled.is_set():
            self.cancelled.set()
        if turn.failure:
            raise Invalid(f"The sub-task didn't finish. {turn.failure}")
        return turn.reply or "The sub-task gave no report."

    def _run(self, messages: list[Json]) -> None:
        self._run_request(self._body(messages))

    def _run_request(self, body: Json) -> None:
        for attempt in count():
            self._request, self._run_id, self._seq = body, None, 0
            self._follow(body)
            self._request = None
            if not self.error or _BUSY not in self.error or not self._wait(attempt, 1):
                return

    def _body(self, messages: list[Json]) -> Json:
        session = self._session
        body = session.route_params | {
            "messages": messages,
            "streaming": True,
            "background": True,
            "stream_tokens": self._listener.wants_tokens,
            "include_pings": True,
            "include_compaction_messages": True,
            "include_handoff_messages": True,
        }
        if instructions := self._instructions.text:
            body["client_instructions"] = instructions
        if session.override:
            body["override_model"] = session.override["handle"]
        if self._max_steps:
            body["max_steps"] = self._max_steps - self.usage["step_count"]
        if not session.small_model:
            body["client_tools"] = self._approver.tools.definitions()
            if skills := folder.client_skills(session.folder):
                body["client_skills"] = skills
        return body

    def _follow(self, body: Json) -> None:
        """Reads a run to its end. Until its id is known, a retry sends the same otids, which start nothing new."""
        self.stop_reason, self.error = "", None
        lost_at, delay = None, 0.1
        while True:
            seen = self._seq
            try:
                self._read(body)
                break
            except (Unreachable, ApiError) as error:
                if isinstance(error, ApiError) and error.status not in _TEMPORARY_STATUSES:
                    self.error, self.stop_reason = str(error), "error"
                    return
                if self.cancelled.is_set() or self.stop_reason:
                    break
                if lost_at is None or self._seq > seen:
                    lost_at, delay = time.monotonic(), 0.1
                    self._listener.notice("Lost the connection. Trying to rejoin.")
                elif time.monotonic() - lost_at > _RECONNECT_TIMEOUT:
                    raise ScrubjayError(f"{error} An accepted turn is not lost: start again to rejoin it.") from error
            self.cancelled.wait(delay)
            delay = min(delay * 2, 2)
            self._session.reconnect(start=False)
        if self.cancelled.is_set() and self.stop_reason in ("", "requires_approval"):
            self.abandon()

    def _read(self, body: Json) -> None:
        client = self._session.client
        if self._run_id:
            resume = {"starting_after": self._seq, "include_pings": True}
            self._stream = client.stream(f"/v1/runs/{self._run_id}/stream", resume)
        else:
            self._stream = client.stream(f"{self._session.path}/messages", body)
        for message in self._stream:
            self._on_message(message)
            if self.error or (self.cancelled.is_set() and self._run_id and not self.stop_reason):
                return

    def _on_message(self, message: Json) -> None:
        self._run_id = self._run_id or message.get("run_id")
        self.accepted.set()
        kind = message.get("message_type")
        if kind == "ping":
            return
        if message.get("error_type") == "stream_incomplete" and not self.stop_reason:
            raise Unreachable(message["message"])  # the stream has failed, not the run
        self._seq = max(self._seq, message.get("seq_id") or 0)
        self._listener.event(message)
        if kind == "assistant_message":
            self.reply = (self.reply if message["id"] == self._reply_id else "") + text_of(message["content"])
            self._reply_id = message["id"]
        elif kind in CALL_TYPES:
            self._calls.add(message)
            self._listener.tool_call(next(reversed(self._calls.open.values())))
        elif kind == "tool_return_message":
            for call, ok, text in self._calls.close(message):
                self._listener.result(call, ok, text)
            for file in attachments.sent_in(message):
                self._save(file)
        elif kind == "summary_message":
            self._session.forget_sent_files()
        elif kind == "stop_reason":
            self.stop_reason = message["stop_reason"]
            self.error = message["message"] if message.get("budget") else self.error
        elif kind == "usage_statistics":
            self.usage.update({key: message.get(key) or 0 for key in _USAGE_FIELDS})
            if (cost := message.get("cost_usd")) is not None:
                self.costs.append(cost)
            elif message.get("step_count"):
                self.costs.append(None)
            self.context_tokens = message.get("context_tokens") or self.context_tokens
        elif kind == "error_message":
            summary, detail = message["message"], str(message.get("detail") or "")
            self.error = summary if detail in summary else detail if summary in detail else f"{summary} {detail}"

    def _save(self, file: Json) -> None:
        try:
            self.files.append(str(attachments.save(self._session.client, file)))
        except (ScrubjayError, OSError) as error:
            self._listener.notice(f"{file['name']} could not be saved: {error}")
        else:
            self._listener.notice(f"Saved {self.files[-1]}")

    @property
    def failure(self) -> str | None:
        """Why the turn gave no proper reply, if it didn't."""
        if self.error or self.stop_reason in ("end_turn", "tool_rule"):
            return self.error
        known = {"cancelled": "Cancelled.", "max_steps": "The agent reached its limit of steps."}
        return known.get(self.stop_reason, f"The turn stopped early: {self.stop_reason or 'no reason was given'}.")


def total_cost(costs: list[float | None]) -> float | None:
    return None if None in costs else round(sum(filter(None, costs)), 9)


def _approval(answers: list[Json]) -> Json:
    return {"type": "approval", "approvals": answers, "otid": _otid()}
