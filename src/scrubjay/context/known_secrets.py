"""The secrets that Scrubjay is given through its environment and its config."""

import os
from collections.abc import Iterator, Mapping
from hashlib import sha256
from typing import Any

from scrubjay.config.file import Config
from scrubjay.config.stored_keys import ENVIRONMENT_ONLY
from scrubjay.domain.masking import Named, SecretMask, is_secret_name, secrets_among
from scrubjay.models.providers import DIALECTS

_VARIABLES = (
    *("SCRUBJAY_API_KEY", "SCRUBJAY_SECRET_KEY", "SCRUBJAY_FALLBACK_SECRET_KEY", "SCRUBJAY_SOURCE_KEY"),
    *("LETTA_SERVER_PASSWORD", "LETTA_API_KEY", "PGPASSWORD", "EXA_API_KEY", "HF_TOKEN"),
    *("TELEGRAM_BOT_TOKEN", "SLACK_BOT_TOKEN", "SLACK_APP_TOKEN", "DISCORD_BOT_TOKEN", "MATRIX_BOT_TOKEN"),
    *("OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS"),
)
# What a cloud's library signs in with. Without such a provider they are the user's own, for the user's commands.
_SIGN_IN_VARIABLES = {
    "bedrock": ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_CONTAINER_AUTHORIZATION_TOKEN"),
    "azure": ("AZURE_CLIENT_SECRET", "AZURE_CLIENT_CERTIFICATE_PASSWORD"),
}


def _strings(value: Any, table: str = "", key: str = "") -> Iterator[tuple[str, str, str]]:
    """Each string of the config, after the name of its table and its key."""
    if isinstance(value, str):
        yield table, key, value
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item, table, key)
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from _strings(item, key, name)


def secret_variables(config: Config, environ: Mapping[str, str]) -> set[str]:
    names = {*_VARIABLES, *(dialect.key_env for dialect in DIALECTS.values() if dialect.key_env)}
    for table, key, value in _strings(config.data):
        if key.endswith("_env") and is_secret_name(key.removesuffix("_env")):
            names.add(value)
        elif table == "env" and is_secret_name(key):
            names.add(key)
    providers = config.data.get("providers")
    for name, provider in providers.items() if isinstance(providers, dict) else ():
        kind = provider.get("kind", name) if isinstance(provider, dict) else name
        names.update(_SIGN_IN_VARIABLES.get(str(kind), ()))
    return names | {"SCRUBJAY_DB"} if "://" in environ.get("SCRUBJAY_DB", "") else names


def known_secrets(config: Config, environ: Mapping[str, str], *more: Named) -> SecretMask:
    """Also masks other programs' variables that are named as secrets, and the password of any URL."""
    named = secret_variables(config, environ) - {"SCRUBJAY_DB"}
    settings = [*environ.items(), *more]
    for table, key, value in _strings(config.data):
        # Elsewhere a name such as `session_key` is no secret.
        is_named = table in ("env", "headers", "extra_body") or key in ("api_key", "client_secret")
        settings.append((key if is_named else "", value))
    return SecretMask([*(("key", environ[name]) for name in named if name in environ), *secrets_among(settings)])


def key_fingerprints(config: Config, environ: Mapping[str, str]) -> dict[str, str]:
    """Of each provider's, channel's and tool's key: enough digits to tell two apart, too few to test guesses."""
    names = (name for name in secret_variables(config, environ) if not name.startswith(ENVIRONMENT_ONLY))
    values = {name: environ.get(name, "").strip() for name in sorted(names)}
    return {name: sha256(os.fsencode(value)).hexdigest()[:4] for name, value in values.items() if value}
