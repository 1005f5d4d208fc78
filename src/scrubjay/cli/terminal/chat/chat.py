"""An open chat: a session on a screen."""

import os
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from rich.console import Group
from rich.text import Text

from scrubjay.cli.client import Json
from scrubjay.cli.output import printable
from scrubjay.cli.terminal.chat.render import ACCENT, plain
from scrubjay.cli.terminal.chat.screen import Screen
from scrubjay.cli.terminal.download import fetch_model
from scrubjay.cli.terminal.local import folder
from scrubjay.cli.terminal.session import Session
from scrubjay.cli.terminal.turn import Turn
from scrubjay.domain.errors import ScrubjayError

_REPLAYED = 12


class Chat:
    def __init__(self, session: Session, screen: Screen) -> None:
        self.session, self.screen = session, screen
        self.usage: Counter[str] = Counter()
        self.costs: list[float | None] = []
        self.context_tokens = 0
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
        if run_id:
            history = [m for m in history if m.get("run_id") != run_id or m["message_type"] == "user_message"]
        self.screen.replay(history)
        if run_id:
            self.screen.notice("Rejoining the turn that is under way.")
            self._run_turn(lambda turn: turn.rejoin(run_id))
        elif history and (calls := session.pending_calls()):
            self.screen.notice("The agent is still waiting for an answer.")
            self._run_turn(lambda turn: turn.resume(calls, history[-1].get("run_id")))

    def send(self, text: str, *attachments: Json) -> None:
        content = folder.with_mentions(text, self.session.folder, *attachments)
        fetch_model(self.session.client, self.session.model)
        self.session.name_conversation(text)
        self._run_turn(lambda turn: turn.send(content))

    def _run_turn(self, action: Callable[[Turn], None]) -> None:
        turn = Turn(self.session, self.screen)
        self.screen.speaker = self.session.speaker["name"]
        try:
            with self.screen.working(turn.cancel):
                self.screen.blocks = {block["label"]: block["value"] for block in self.session.blocks()}
                action(turn)
        except KeyboardInterrupt:
            turn.abandon()
        finally:
            self.usage.update(turn.usage)
            self.costs += turn.costs
            self.context_tokens = turn.context_tokens or self.context_tokens
        if not turn.error or self.screen.speaker != self.session.speaker["name"]:
            with suppress(ScrubjayError):  # the turn's own outcome is what the user needs to hear
                self.session.find_speaker()
        if turn.failure:
            self.failed = True
            (self.screen.notice if turn.stop_reason == "cancelled" else self.screen.error)(turn.failure)

    def _greet(self) -> None:
        session = self.session
        home, cwd = Path(os.path.expanduser("~")), session.folder
        where = [str(Path("~", cwd.relative_to(home)) if cwd.is_relative_to(home) else cwd)]
        where += [session.client.url] if session.url else []
        where += [summary] if (summary := session.conversation.get("summary")) else []
        title = Text.assemble((printable(session.speaker["name"]), "bold"), (f" · {printable(session.model)}", "dim"))
        lines = [title, plain(" · ".join(where), "dim")]
        if session.small_model:
            lines.append(plain("This model's window is small, so it gets no file or shell tools.", "dim"))
        self.screen.show(Group(*lines), "◆ ", ACCENT)
