"""Show whether the server runs, and with what. Starts nothing."""

import os
from argparse import ArgumentParser

from scrubjay.cli import local_server
from scrubjay.cli.client import Client, Json
from scrubjay.cli.command import command
from scrubjay.cli.output import local_time, print_fields, print_json
from scrubjay.cli.service_managers import installed_service
from scrubjay.cli.terminal.default_agent import default_model
from scrubjay.domain.client_errors import ApiError
from scrubjay.domain.home import home_folder


def configure(parser: ArgumentParser) -> None:
    command(parser, status).add_argument("--url", help="the server (default: SCRUBJAY_URL, else your own)")


def status(as_json: bool, url: str | None) -> None:
    home = home_folder(os.environ)
    report: Json = {"running": False}
    if local_server.given_url(url):
        report |= _server(local_server.connect(url))
    else:
        server, service = local_server.running(home), installed_service(home)
        report |= {"home": str(home), "service": service and str(service.path)}
        report |= _server(server.client()) if server else {}
    print_json(report) if as_json else print_fields(_fields(report))


def _server(client: Client) -> Json:
    health, model = client.get("/v1/health/"), default_model(client)
    report = {"running": True, "url": client.url, "pid": health.get("pid"), "version": health.get("scrubjay")}
    report |= {"agents": client.get("/v1/agents/count"), "model": model and model["handle"]}
    try:
        return report | {"config": client.get("/v1/config/status"), "channels": client.get("/v1/channels")}
    except ApiError:  # the key is not an admin's, or the server is Letta's
        return report


def _fields(report: Json) -> Json:
    fields: Json = {"server": f"running at {report['url']}" if report["running"] else "not running"}
    fields |= {key: report.get(key) for key in ("pid", "version", "home", "service", "agents", "model")}
    if config := report.get("config"):
        fields["config"] = f"{config['path']}, read {local_time(config['applied_at'])}"
        fields["not applied"] = config["problem"]
        fields["needs restart"] = config["needs_restart"]
    fields["channels"] = [f"{each['name']} ({each['state']})" for each in report.get("channels", ())]
    return fields
