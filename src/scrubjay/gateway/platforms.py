"""The chat platforms, and how they differ."""

from typing import Literal, NamedTuple

Kind = Literal["telegram", "slack", "discord", "matrix"]


class Platform(NamedTuple):
    adapter: str  # `module:Class` in `channels/adapters/`; the class takes an Account
    library: str  # must be installed
    max_length: int = 4000  # of a message
    max_lines: int | None = None
    history_limit: int = 50  # group messages kept until the bot is mentioned
    draft_seconds: float = 2  # between two writes of drafts in a chat
    account_draft_seconds: float = 0.1  # and in all chats together
    has_app_token: bool = False
    has_homeserver: bool = False  # `base_url` has no default, and a person's id names their server
    command_prefix: str = "/"  # Slack keeps the slash for its own commands, and so do Matrix's clients
    thread_name: str = "thread"  # in session keys
    unique_thread_ids: bool = False  # else a thread's id is unique only within its chat
    sends_to_sender_id: bool = False  # a person's id also addresses the direct chat with them


PLATFORMS: dict[Kind, Platform] = {
    # Telegram takes 20 messages a minute in a group, and Slack 50 edits a minute in a workspace.
    "telegram": Platform("telegram:Telegram", "aiohttp", draft_seconds=4, thread_name="topic", sends_to_sender_id=True),
    "slack": Platform(
        "slack:Slack",
        "slack_sdk",
        account_draft_seconds=1.5,
        command_prefix="!",
        has_app_token=True,
        sends_to_sender_id=True,
    ),
    "discord": Platform("discord:Discord", "discord", 2000, max_lines=17, history_limit=20, unique_thread_ids=True),
    # By default Synapse takes one event in 5 seconds from an account, after a burst of 10.
    "matrix": Platform(
        "matrix.adapter:Matrix",
        "aiohttp",
        account_draft_seconds=5,
        command_prefix="!",
        has_homeserver=True,
        unique_thread_ids=True,
        sends_to_sender_id=True,
    ),
}
