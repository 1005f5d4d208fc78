"""Tells how to make the Slack app, with a link that fills in its manifest."""

from scrubjay.gateway.slack_app import creation_link


def instructions() -> str:
    return (
        "If you have no Slack app yet, this link creates one with the right settings:\n\n"
        f"{creation_link()}\n\n"
        "Install it to get the bot token (xoxb-...). Under Basic Information, generate an app-level token\n"
        "(xapp-...) with the scope connections:write."
    )
