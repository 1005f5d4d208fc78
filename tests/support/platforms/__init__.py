"""Local stand-ins for Telegram, Slack, Discord and a webhook's receiver. They run on the test's event loop.

A test acts as a person in the same way on each: `say`, `send_file`, `forward`, `edit` and `press`. It reads `posts`.
"""

from tests.support.platforms.discord import Discord
from tests.support.platforms.local import File, Local, Post, Receiver, units
from tests.support.platforms.slack import Slack
from tests.support.platforms.telegram import Telegram

__all__ = ["Discord", "File", "Local", "Post", "Receiver", "Slack", "Telegram", "units"]
