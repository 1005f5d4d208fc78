"""Runs the steps in order."""

import os
from argparse import Namespace

from scrubjay.cli import local_server, service
from scrubjay.cli.config_edits import config_file
from scrubjay.cli.output import note
from scrubjay.cli.service_managers import installed_service, service_manager
from scrubjay.cli.setup.assistant import set_up_assistant
from scrubjay.cli.setup.channel import ChannelStep
from scrubjay.cli.setup.provider import ProviderStep
from scrubjay.cli.setup.questions import Questions
from scrubjay.cli.terminal.download import fetch_model
from scrubjay.domain import timing
from scrubjay.domain.errors import ScrubjayError
from scrubjay.domain.home import home_folder


def run_setup(options: Namespace, questions: Questions) -> str:
    """Returns the assistant's name."""
    home = home_folder(os.environ)
    if options.timezone:
        timing.zone(options.timezone)  # a mistake in it is found before anything is saved
    if questions.interactive:
        note("Setting up Scrubjay. Enter takes the answer in brackets.")
    try:
        model = ProviderStep(home, options, questions).run()
        client = local_server.own_server(home).client()
        agent = set_up_assistant(client, home, model, options, questions)
        if questions.interactive:
            fetch_model(client, model)
        ChannelStep(client, home, agent, options, questions).run()
        if options.service:
            service.install(home)
        elif options.service is None and service_manager(home) and not installed_service(home):
            _offer_service(questions)
    except KeyboardInterrupt:
        note("\nStopped. What you finished is saved. To go on: scrubjay setup")
        raise
    note(f"{agent} is ready, with {model}. The settings are in {config_file()}.")
    return agent


def _offer_service(questions: Questions) -> None:
    if questions.agree("Start the server at each login, for reminders and channels?"):
        try:
            service.install(home_folder(os.environ))
        except ScrubjayError as error:  # all else is set up
            note(str(error))
