"""An open chat: a session on a screen."""

import os
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from rich.console import Group
from rich.text import Text

from scrubjay.cli.client import Json
from scrubjay.cli.output import printable
from scrubjay.cli.terminal.attachments import has_files
from scrubjay.cli.terminal.chat.render import ACCENT, plain
from scrubjay.cli.terminal.chat.screen import Screen
from scrubjay.cli.terminal.chat.steering import Steering
from scrubjay.cli.terminal.download import fetch_model
from scrubjay.cli.terminal.local import folder
from scrubjay.cli.terminal.session import Session, title_of
from scrubjay.cli.terminal.turn import Turn
from scrubjay.domain.errors import ScrubjayError

_REPLAYED = 12
_GO_AHEAD = "Go ahead with the plan."


class Chat:
    def __init__(self, session: Session, screen: Screen) -> None:
        self.session, self.screen = session, screen
        self.usage: Counter[str] = Counter()
        self.costs: list[float | None] = []
        self.context_tokens = 0
        self.held: list[Json] = []  # attachments for the next message
        self.listed_facts: list[Json] = []  # as /memory last numbered them
        self._steering = Steering(session)
        self.failed = False  # whether any turn has failed

    def status(self) -> str:
        session, mode = self.session, self.session.permissions.mode
        parts = [session.speaker["name"], session.model]
        if self.context_tokens and session.context_window:
            parts.append(f"{self.context_tokens / session.context_window:.0%} of context")
        return " · ".join(parts if mode == "default" else [*parts, mode])

    def open(self) -> None:
        """Shows the conversation's header and history, and resumes a running turn or a pending approval."""
        self.context_tokens = 0
        self.screen.speaker = self.session.speaker["name"]
        self._greet()
        if not self.screen.can_ask:
            return
        with self.session.claim() as claimed:
            if claimed:
                self._resume_pending()
            else:
                self.screen.replay(self.session.history(_REPLAYED))
                self.screen.notice("Another terminal has a turn under way here. /new starts a separate conversation.")

    def _resume_pending(self) -> None:
        session = self.session
        # Asked first: a run that ends before the history is read is then shown once, by rejoining it.
        run_id = session.active_run()
        history = session.history(_REPLAYED)
        calls = session.pending_calls() if history else []
        asking_run = history[-1].get("run_id") if calls else None
        if calls and run_id != asking_run:  # that run waits behind the question
            run_id = None
        if run_id:
            history = [m for m in history if m.get("run_id") != run_id or m["message_type"] == "user_message"]
        self.screen.replay(history)
        if run_id:
            self.screen.notice("Rejoining the turn that is under way.")
            self._run_turn(partial(Turn.rejoin, run_id=run_id))
        elif calls:
            self.screen.notice("The agent is still waiting for an answer.")
            self._run_turn(lambda turn: turn.resume(calls, asking_run))
        # A message that was typed during that turn may have become the next one.
        while (run_id or calls) and not self.failed and (run_id := session.active_run()):
            self._run_turn(partial(Turn.rejoin, run_id=run_id))

    def send(self, text: str, *attachments: Json) -> None:
        content = folder.with_mentions(text, self.session.folder, *attachments, *self.held)
        fetch_model(self.session.client, self.session.model)
        self.session.ensure_title(text)
        held, self.held = self.held, []

        def send(turn: Turn) -> None:
            turn.send(content)
            if turn.error and not turn.accepted.is_set():
                self.held = held
                if self.screen.can_ask:
                    turn.error += "\nYour message was not sent. Press Up to get it back."

        self._run_turn(send)

    def _run_turn(self, action: Callable[[Turn], None]) -> None:
        """Also follows what the user sent during it, and asks about a plan."""
        turn, permissions = self._follow(action), self.session.permissions
        while request := self._steering.take():
            later = self._follow(partial(Turn.follow_steering, request=request))
            turn = later if later.reply or later.failure else turn
        if permissions.mode == "plan" and turn.reply and not turn.failure and (mode := self.screen.ask_about_plan()):
            permissions.mode = mode
            self.screen.user(_GO_AHEAD)
            self.send(_GO_AHEAD)

    def _steer(self, turn: Turn, line: str) -> bool:
        """Commands wait for the prompt, and so does a message that needs an error shown."""
        if line.startswith(("/", "!")) or self.session.is_letta:
            return False
        try:
            if has_files(content := folder.with_mentions(line, self.session.folder)):  # the server may refuse one
                return False
            self._steering.send(turn, content)
        except (ScrubjayError, OSError):
            return False
        return True

    def _follow(self, action: Callable[[Turn], None]) -> Turn:
        turn = Turn(self.session, self.screen)
        self.screen.speaker = self.session.speaker["name"]
        try:
            with self.screen.working(turn.cancel, partial(self._steer, turn)):
                self.screen.blocks = {block["label"]: block["value"] for block in self.session.blocks()}
                action(turn)
        except KeyboardInterrupt:
            turn.abandon()
        finally:
            turn.accepted.set()  # or never will be, so nothing may wait for it
            self.usage.update(turn.usage)
            self.costs += turn.costs
            self.context_tokens = turn.context_tokens or self.context_tokens
        if not turn.error or self.screen.speaker != self.session.speaker["name"]:
            with suppress(ScrubjayError):  # the turn's own outcome is what the user needs to hear
                self.session.find_speaker()
        if turn.failure:
            self.failed = True
            (self.screen.notice if turn.stop_reason == "cancelled" else self.screen.error)(turn.failure)
        return turn

    def _greet(self) -> None:
        session = self.session
        home, cwd = Path(os.path.expanduser("~")), session.folder
        where = [str(Path("~", cwd.relative_to(home)) if cwd.is_relative_to(home) else cwd)]
        where += [session.client.url] if session.url else []
        where += [name] if (name := title_of(session.conversation)) else []
        title = Text.assemble((printable(session.speaker["name"]), "bold"), (f" · {printable(session.model)}", "dim"))
        lines = [title, plain(" · ".join(where), "dim")]
        if session.small_model:
            lines.append(plain("This model's window is small, so it gets no file or shell tools.", "dim"))
        self.screen.show(Group(*lines), "◆ ", ACCENT)
