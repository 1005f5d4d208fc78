"""The little Markdown that models write most, in each platform's own markup. All else is escaped and stays text."""

import html
import re

_MARKED = re.compile(
    r"^```[^`\n]*\n(?P<block>.*?)\n```[ \t]*$|`(?P<code>[^`\n]+)`|(?<![\w*])\*\*(?P<bold>[^\s*][^*`\n]*)\*\*(?![\w*])",
    re.MULTILINE | re.DOTALL,
)
_TELEGRAM = {"block": "<pre>{}</pre>", "code": "<code>{}</code>", "bold": "<b>{}</b>"}
_SLACK = {"block": "```\n{}\n```", "code": "`{}`", "bold": "*{}*"}


def _render(text: str, forms: dict[str, str]) -> str:
    def marked(found: re.Match[str]) -> str:
        kind = found.lastgroup or ""
        return forms[kind].format(found[kind])

    return _MARKED.sub(marked, html.escape(text, quote=False))


def telegram_html(text: str) -> str:
    return _render(text, _TELEGRAM)


def slack_mrkdwn(text: str) -> str:
    """Every Slack mention is written in angle brackets, so escaped text notifies nobody."""
    return _render(text, _SLACK)
