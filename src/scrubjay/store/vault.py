"""Encrypts secrets before they reach the database."""

import base64
import hashlib
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from scrubjay.domain.errors import ConfigError, Invalid, Unavailable
from scrubjay.domain.home import write_durably

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_NONCE_BYTES = 12
_FALLBACK = "\nfallback: "


def with_fallback(key: str, fallback: str | None) -> str:
    """Both keys as one text, which is also how the key file holds them during a rotation."""
    return f"{key}{_FALLBACK}{fallback}" if fallback else key


def secret_keys(environ: Mapping[str, str]) -> str | None:
    key, fallback = environ.get("SCRUBJAY_SECRET_KEY"), environ.get("SCRUBJAY_FALLBACK_SECRET_KEY")
    if fallback and not key:
        raise ConfigError("SCRUBJAY_FALLBACK_SECRET_KEY only decrypts. Set SCRUBJAY_SECRET_KEY too.")
    return with_fallback(key, fallback) if key else None


class Vault:
    """AES-256-GCM under a key that is looked up when the first secret is stored or read. A fallback only decrypts."""

    def __init__(self, find_key: Callable[[], str | None]) -> None:
        self._find_key = find_key
        self.keys: list[str] = []  # empty until they are looked up

    @cached_property
    def _ciphers(self) -> "list[AESGCM]":
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        self.keys = [key for key in (self._find_key() or "").split(_FALLBACK) if key]
        # scrypt, because the key may be a passphrase. The salt is fixed so that every node derives the same key.
        return [
            AESGCM(hashlib.scrypt(key.encode(), salt=b"scrubjay", n=2**13, r=8, p=1, dklen=32)) for key in self.keys
        ]

    def seal(self, plain: bytes) -> str:
        if not self._ciphers:
            raise Invalid("This server can't store a secret. Set SCRUBJAY_SECRET_KEY to the same value on every node.")
        nonce = os.urandom(_NONCE_BYTES)
        return base64.b64encode(nonce + self._ciphers[0].encrypt(nonce, plain, None)).decode()

    def unseal(self, sealed: str) -> bytes:
        from cryptography.exceptions import InvalidTag

        raw = base64.b64decode(sealed)
        for cipher in self._ciphers:
            with suppress(InvalidTag):
                return cipher.decrypt(raw[:_NONCE_BYTES], raw[_NONCE_BYTES:], None)
        raise Unavailable(
            "A stored secret can't be decrypted. Set SCRUBJAY_SECRET_KEY to the key that it was stored with "
            "(the content of the store's .key file, if none was set)."
        )


def key_in_file(path: Path) -> str:
    """The key kept in `path`, which is made, readable by its owner alone, if it is missing."""
    if not path.exists():
        write_key(path, os.urandom(32).hex())
    return path.read_text(encoding="utf-8-sig").strip()


def write_key(path: Path, key: str) -> None:
    write_durably(path, key.encode(), 0o600)  # or a power cut could keep a committed secret and lose its key
