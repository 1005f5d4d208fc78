"""Scrubjay: a server, terminal client and library for AI agents that remember.

The names below are the whole Python API. Every submodule is internal.
"""

__version__ = "0.1.0"

# Loaded on first use: the command line imports this package too, and must start at once.
_HOMES = {
    "AgentImportResult": "transfer.options",
    "Attachment": "domain.messages",
    "ChatImportResult": "transfer.options",
    "Delivery": "domain.runs",
    "Fact": "domain.facts",
    "Handler": "engine.handoffs.handlers",
    "NavigationState": "embedded",
    "OverBudget": "domain.budgets",
    "RunContext": "context.run_context",
    "Runtime": "embedded",
    "ScrubjayError": "domain.errors",
    "StartupTarget": "domain.startup",
    "TurnEvent": "domain.turn_events",
    "TurnResult": "engine.runs.handle",
    "create_navigate_back": "engine.handoffs.handlers",
    "create_navigate_to_agent": "engine.handoffs.handlers",
    "create_navigate_to_triage_agent": "engine.handoffs.handlers",
    "open": "embedded",
    "resolve_startup_target": "domain.startup",
}

TYPE_CHECKING = False
if TYPE_CHECKING:
    from scrubjay.context.run_context import RunContext as RunContext
    from scrubjay.domain.budgets import OverBudget as OverBudget
    from scrubjay.domain.errors import ScrubjayError as ScrubjayError
    from scrubjay.domain.facts import Fact as Fact
    from scrubjay.domain.messages import Attachment as Attachment
    from scrubjay.domain.runs import Delivery as Delivery
    from scrubjay.domain.startup import StartupTarget as StartupTarget
    from scrubjay.domain.startup import resolve_startup_target as resolve_startup_target
    from scrubjay.domain.turn_events import TurnEvent as TurnEvent
    from scrubjay.embedded import NavigationState as NavigationState
    from scrubjay.embedded import Runtime as Runtime
    from scrubjay.embedded import open as open
    from scrubjay.engine.handoffs.handlers import Handler as Handler
    from scrubjay.engine.handoffs.handlers import create_navigate_back as create_navigate_back
    from scrubjay.engine.handoffs.handlers import create_navigate_to_agent as create_navigate_to_agent
    from scrubjay.engine.handoffs.handlers import create_navigate_to_triage_agent as create_navigate_to_triage_agent
    from scrubjay.engine.runs.handle import TurnResult as TurnResult
    from scrubjay.transfer.options import AgentImportResult as AgentImportResult
    from scrubjay.transfer.options import ChatImportResult as ChatImportResult
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'scrubjay' has no attribute {name!r}")
        from importlib import import_module

        return getattr(import_module(f"scrubjay.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return ["__version__", *_HOMES]
