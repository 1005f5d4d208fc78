"""Finds or asks for a provider, checks its key, and picks the default model."""

import asyncio
import logging
import os
import re
from argparse import Namespace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from scrubjay.cli import local_server
from scrubjay.cli.config_edits import change_config, saved_config
from scrubjay.cli.errors import UsageError
from scrubjay.cli.output import note
from scrubjay.cli.setup.questions import Questions
from scrubjay.cli.terminal.download import ask_before_download
from scrubjay.cli.terminal.local.files import read_stdin
from scrubjay.config.editor import Changes
from scrubjay.config.file import Config
from scrubjay.config.stored_keys import read_keys
from scrubjay.context.profile import ModelChain, Profile
from scrubjay.domain.errors import ConfigError, ScrubjayError
from scrubjay.models.endpoints import find_endpoints, key_variable
from scrubjay.models.local.provider import DEFAULT
from scrubjay.models.provider_check import ProviderCheck, check_provider
from scrubjay.models.providers import CLOUDS, DIALECTS, PLAIN, SELF_HOSTED, Provider

_MODELS_SHOWN = 12
_KEY_REFUSED = re.compile(r"HTTP (40[13]|400.*API key)")
# What a cloud needs besides its key: the table's key, and the variable that suggests a value.
_PLACES = {"bedrock": ("region", "AWS_REGION"), "vertex": ("project", "GOOGLE_CLOUD_PROJECT")}


class ProviderStep:
    def __init__(self, home: Path, options: Namespace, questions: Questions) -> None:
        self._home, self._questions, self._config = home, questions, saved_config()
        self._stored = read_keys(home)
        self._tables = self._config.section("providers", dict[str, Provider], {})
        model = self._config.section("defaults", Profile, Profile()).model
        self._current = (model.primary if isinstance(model, ModelChain) else model) or ""
        self._flags = {"name": options.provider, "url": options.base_url, "model": options.model}
        self._flags["key"] = read_stdin().strip() if options.key_stdin else None
        if self._flags["key"] == "":
            raise UsageError("--key-stdin was given, but stdin is empty.")
        self._tried: str | None = None
        self._typed_urls: dict[str, str] = {}  # by provider, for another try

    def run(self) -> str:
        """Returns the default model's handle."""
        return self._questions.until_right(self._attempt)

    def _attempt(self) -> str:
        flags, self._flags = self._flags, {}  # after a failure, everything is asked
        model = flags.get("model")
        named = flags.get("name") or (model.partition("/")[0] if model and "/" in model else None)
        name = (named or self._choose()).lower() if named not in self._tables else str(named)
        if name == "local":
            return self._local(model)
        if name == "other":
            name = self._questions.text("A short name for it", "gateway").lower()
        is_retry, self._tried = name == self._tried, name
        settings = self._settings(name, flags.get("url"), is_retry)
        table = replace(self._tables.get(name, Provider()), **settings)
        keys = self._key(name, table, flags.get("key"))
        if keys and not table.api_key_env:
            settings["api_key_env"] = next(iter(keys))
        check, keys = self._check(name, replace(table, **settings), keys)
        changes: Changes = {("providers", name, key): value for key, value in settings.items()}
        changes = changes or ({} if name in self._tables else {("providers", name): {}})
        if model or not self._questions.interactive:
            handle = self._listed(name, check, model or self._suggested(check))
            change_config({**changes, **model_change(self._config, ("defaults",), handle)}, keys)
        else:
            change_config(changes, keys)  # now, so that leaving at the next question doesn't lose the key
            handle = self._questions.until_right(lambda: self._pick_model(name, check))
        return handle

    def _choose(self) -> str:
        try:
            found = list(find_endpoints(self._tables, {**os.environ, **self._stored}))
        except ConfigError as error:
            note(str(error))
            found = list(self._tables)
        options = dict.fromkeys(found, "found") | {name: "" for name in DIALECTS if name not in found}
        options |= {name: "" for name in self._typed_urls if name not in options}
        options["other"] = "any OpenAI-compatible address"
        if find_spec("xllamacpp"):
            options["local"] = "a model on this computer, with no key"
        wanted = (self._tried, self._current.partition("/")[0], *found, "local")
        default = next((name for name in wanted if name in options), "")
        if not (default or self._questions.interactive):
            raise UsageError("No provider was found. Name one with --provider, and give its key with --key-stdin.")
        return self._questions.choose("Provider", options, default)

    def _local(self, model: str | None) -> str:
        handle = f"local/{(model or DEFAULT).removeprefix('local/')}"
        client = local_server.own_server(self._home).client()
        client.get("/v1/models/pull", handle=handle)  # fails if there is no such model, or the extra is missing
        if self._questions.interactive:
            ask_before_download(client, handle)
        change_config(model_change(self._config, ("defaults",), handle))
        return handle

    def _settings(self, name: str, given_url: str | None, is_retry: bool) -> dict[str, Any]:
        """The keys to write in the provider's table, so that it no longer depends on this shell."""
        table, dialect, ask = self._tables.get(name, Provider()), DIALECTS.get(name, PLAIN), self._questions.text
        settings = {}
        url = given_url or self._typed_urls.get(name) or table.base_url
        url = url or os.environ.get(dialect.url_env or "", "").strip()
        has_own_address = name in (*SELF_HOSTED, "azure") or (name not in DIALECTS and not table.kind)
        if not given_url and (has_own_address or (url and is_retry)):
            url = ask("Its address", url or self._usual_address(name))
            if not url:
                raise UsageError(f"{name!r} needs an address, such as http://127.0.0.1:8000/v1 (--base-url).")
        if url:
            settings["base_url"] = self._typed_urls[name] = url
        if name in _PLACES:
            key, variable = _PLACES[name]
            settings[key] = ask(f"Its {key}", getattr(table, key) or os.environ.get(variable, ""))
        return {key: value for key, value in settings.items() if value}

    def _usual_address(self, name: str) -> str:
        installed = find_endpoints({}, {each: os.environ.get(each, "") for each in ("PATH", "OLLAMA_HOST")})
        return installed[name].base_url if name in installed else DIALECTS.get(name, PLAIN).base_url or ""

    def _key(self, name: str, table: Provider, given: str | None) -> dict[str, str]:
        if name in DIALECTS and not (table.api_key_env or DIALECTS[name].key_env or given):
            return {}
        variable = key_variable(name, table)
        in_shell, stored = os.environ.get(variable, "").strip(), self._stored.get(variable)
        if stored and self._questions.interactive:
            in_shell = ""  # a person keeps the key that is in force, and a script gives a new one this way
        is_optional = name in (*SELF_HOSTED, *CLOUDS) or name not in DIALECTS or bool(table.headers)
        enter = f"uses {variable}" if in_shell else "keeps the stored one" if stored else "for none" * is_optional
        key = given or self._questions.secret(f"API key (hidden{f'; Enter {enter}' if enter else ''})")
        if key := key or in_shell or stored or "":
            return {variable: key}
        if is_optional:
            return {}
        raise UsageError(f"{name} needs a key. A script sets {variable}, or passes it with --key-stdin.")

    def _check(self, name: str, table: Provider, keys: dict[str, str]) -> tuple[ProviderCheck, dict[str, str]]:
        """Returns the keys that worked. After a refused key, people paste another, so the next question hides it."""
        logging.getLogger("scrubjay").addHandler(logging.NullHandler())  # or a failure is printed twice
        while not (check := asyncio.run(check_provider(name, table, {**os.environ, **self._stored, **keys}))).ok:
            problem = f"{name}: {str(check.error).rstrip('.')}.\nNothing was saved."
            if not (keys and self._questions.interactive and _KEY_REFUSED.search(problem)):
                raise ScrubjayError(f"{problem} Check the key and the address, and try again.")
            note(problem)
            if not (key := self._questions.secret("Another API key (hidden; Enter goes back)")):
                raise ScrubjayError("Choose a provider again.")
            keys = dict.fromkeys(keys, key)
        note(f"{name} answers, with {len(check.models)} model{'s' * (len(check.models) != 1)}.")
        return check, keys

    def _suggested(self, check: ProviderCheck) -> str:
        return self._current if self._current in check.models else check.default or ""

    def _pick_model(self, name: str, check: ProviderCheck) -> str:
        suggested = self._suggested(check)
        shown = [each for each in dict.fromkeys([suggested, *check.models]) if each][:_MODELS_SHOWN]
        question = "Model" if len(check.models) <= _MODELS_SHOWN else "Model (or the name of another)"
        answer = self._questions.choose(question, dict.fromkeys(shown, ""), suggested, others=True) if shown else ""
        handle = self._listed(name, check, answer or self._questions.text("Model"))
        change_config(model_change(self._config, ("defaults",), handle))
        return handle

    def _listed(self, name: str, check: ProviderCheck, model: str) -> str:
        if not model:
            raise UsageError(f"{name} lists no chat model. Load one there, or name one with --model.")
        handle = f"{name}/{model}" if f"{name}/{model}" in check.models or not model.startswith(f"{name}/") else model
        if check.models and DIALECTS.get(name, PLAIN).lists_all and not {handle, f"{handle}:latest"} & {*check.models}:
            raise UsageError(f"{name} has no model {model!r}. It has {', '.join(check.models[:_MODELS_SHOWN])}.")
        return handle


def model_change(config: Config, table: tuple[str, ...], handle: str) -> Changes:
    """Fallbacks that are written beside the model stay."""
    key = (*table, "model")
    return {(*key, "primary") if isinstance(config.get(key), dict) else key: handle}
