"""Scripts the model agent by agent. An agent is known by its system text, `You are NAME.`"""

import re
from collections import defaultdict, deque

from tests.support.scripted_model import Step, text_of, tool_call

ABC = '[defaults]\nmodel = "openai/gpt-4o-mini"\n' + "".join(f'[agents.{n}]\nsystem = "You are {n}."\n' for n in "abc")


def speaker(request):
    return re.match(r"You are (\w+)\.", request["messages"][0]["content"])[1]


def calls(*names, gate=None, **arguments):
    return Step(calls=[tool_call(name, arguments) for name in names], gate=gate)


class Plays:
    """`plays.a.append(step)` queues a step for agent a. With none queued, an agent says `NAME here`."""

    def __init__(self, model):
        self._model, self._steps = model, defaultdict(deque)

    def __getattr__(self, name):
        return self._steps[name]

    def __call__(self, request):
        steps = self._steps[speaker(request)]
        return steps.popleft() if steps else Step(text=f"{speaker(request)} here")

    def requests_of(self, name):
        return [request for request in self._model.requests if speaker(request) == name]

    def last_input(self, name):
        """Role and text of each message after the system's, in the agent's last prompt."""
        return [(message["role"], text_of(message)) for message in self.requests_of(name)[-1]["messages"][1:]]
