"""Encrypts secrets before they reach the database."""

import base64
import hashlib
import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from scrubjay.domain.errors import Invalid, Unavailable

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_NONCE_BYTES = 12


class Vault:
    """AES-256-GCM under a key that is looked up when the first secret is stored or read."""

    def __init__(self, find_key: Callable[[], str | None]) -> None:
        self._find_key = find_key

    @cached_property
    def _cipher(self) -> "AESGCM | None":
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        key = self._find_key()
        # scrypt, because the key may be a passphrase. The salt is fixed so that every node derives the same key.
        return AESGCM(hashlib.scrypt(key.encode(), salt=b"scrubjay", n=2**13, r=8, p=1, dklen=32)) if key else None

    def seal(self, plain: bytes) -> str:
        if self._cipher is None:
            raise Invalid("This server can't store a secret. Set SCRUBJAY_SECRET_KEY to the same value on every node.")
        nonce = os.urandom(_NONCE_BYTES)
        return base64.b64encode(nonce + self._cipher.encrypt(nonce, plain, None)).decode()

    def unseal(self, sealed: str) -> bytes:
        from cryptography.exceptions import InvalidTag

        raw = base64.b64decode(sealed)
        try:
            if self._cipher is None:
                raise InvalidTag
            return self._cipher.decrypt(raw[:_NONCE_BYTES], raw[_NONCE_BYTES:], None)
        except InvalidTag:
            raise Unavailable(
                "A stored secret can't be decrypted. Set SCRUBJAY_SECRET_KEY to the key that it was stored with "
                "(the content of the store's .key file, if none was set)."
            ) from None


def key_in_file(path: Path) -> str:
    """The key kept in `path`, which is made, readable by its owner alone, if it is missing."""
    if not path.exists():
        draft = path.with_name(path.name + ".new")
        with open(draft, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(os.urandom(32).hex())
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
        if os.name == "posix":  # or a power cut could keep a committed secret and lose its key
            folder = os.open(path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
    return path.read_text(encoding="utf-8-sig").strip()
