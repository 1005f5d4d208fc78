"""Hands the home folder's server over to the system's service manager, and takes it back."""

import os
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

from scrubjay.cli import local_server
from scrubjay.cli.config_edits import saved_config
from scrubjay.cli.output import note
from scrubjay.cli.service_managers import Systemd, installed_service, service_manager
from scrubjay.cli.store_file import config_in_use, store_file, store_in_use
from scrubjay.config.stored_keys import read_keys
from scrubjay.domain.errors import ScrubjayError
from scrubjay.domain.home import make_private_folder, write_durably

# Besides these, a service gets the variables of Scrubjay, its providers and its config.
_CARRIED = ("PATH", "LANG", "TZ", "SSL_CERT_FILE", "SSL_CERT_DIR", "XDG_CACHE_HOME", "GOOGLE_APPLICATION_CREDENTIALS")
_CARRIED_PREFIXES = ("SCRUBJAY_", "OLLAMA_", "AWS_", "AZURE_", "GOOGLE_CLOUD_", "HF_", "OTEL_", "PG")


def install(home: Path) -> None:
    """Installing again renews the service's variables and restarts it."""
    if (service := service_manager(home)) is None:
        raise ScrubjayError("This system has neither systemd nor launchd. Have its own supervisor run: scrubjay serve")
    server, config = local_server.running(home), config_in_use(None)
    port = urlsplit(server.url).port if server else local_server.free_port()
    command = [*local_server.SERVE, "--port", str(port), *(("--config", str(config)) if config else ())]
    if not all(word.isprintable() for word in (*command, str(home))):
        raise ScrubjayError("A service can't have a path with a control character in it.")
    files = service.files(command, _environment(home))
    make_private_folder(home)
    with ExitStack() as undo:
        for path, content in files.items():
            if not path.exists():
                undo.callback(path.unlink, missing_ok=True)
            path.parent.mkdir(parents=True, exist_ok=True)
            write_durably(path, content, 0o600)
        try:
            service.enable()
        except ScrubjayError as error:
            raise ScrubjayError(f"{error}\nNo service was installed. Try again in a login session of yours.") from None
        undo.pop_all()
    service.link.unlink(missing_ok=True)
    service.link.symlink_to(service.path)
    (home / "server.log").touch(0o600)
    local_server.stop(home)
    note(f"Installed {service.path}.")
    if started := local_server.start_service(home, service):
        note(f"The server runs at {started.url}, and starts at each login.")
    else:
        note("The server has not answered yet. See: scrubjay logs")
    if isinstance(service, Systemd):
        note("To keep it running while you are logged out: loginctl enable-linger")


def uninstall(home: Path) -> None:
    if (service := installed_service(home)) is None:
        return note(f"No service is installed for {home}.")
    service.disable()
    for path in (*service.files(local_server.SERVE, {}), service.link):
        path.unlink(missing_ok=True)
    return note(f"Stopped the service and removed {service.path}. Your agents and settings stay.")


def _environment(home: Path) -> dict[str, str]:
    from scrubjay.context.known_secrets import secret_variables
    from scrubjay.models.providers import DIALECTS

    # `server.json` has a PostgreSQL address without its password.
    store = store_in_use() if "SCRUBJAY_DB" in os.environ else str(store_file(None))
    named = {*_CARRIED, *secret_variables(saved_config(), os.environ), *(each.url_env for each in DIALECTS.values())}
    left_out = {"SCRUBJAY_URL", *read_keys(home)}
    env = {
        name: value
        for name, value in os.environ.items()
        if name in named or name.startswith(_CARRIED_PREFIXES) or name.lower().endswith("_proxy")
        if name not in left_out and name.isidentifier()
    }
    return env | {"SCRUBJAY_HOME": str(home), "SCRUBJAY_DB": store}
