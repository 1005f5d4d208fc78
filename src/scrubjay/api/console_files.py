"""Reads and compresses the console's files, once, when the first is requested."""

import base64
import gzip
import hashlib
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from starlette.datastructures import Headers
from starlette.responses import Response

from scrubjay.api.console_constants import shared_script

_FOLDER = Path(__file__).parents[1] / "console"
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".mjs": "text/javascript",
    ".svg": "image/svg+xml",
}
_POLICY = (
    "default-src 'none'; script-src 'self' 'sha256-{import_map}'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types dompurify"
)
_TAKES_GZIP = re.compile(r"\bgzip\b(?!\s*;\s*q=0(?:\.0*)?\s*(?:,|$))", re.IGNORECASE)


@dataclass(frozen=True)
class StaticFile:
    media_type: str
    plain: bytes
    compressed: bytes
    tag: str

    def reply(self, request_headers: Headers, caching: str, policy: str) -> Response:
        headers = {
            "cache-control": caching,
            "etag": f"W/{self.tag}",
            "vary": "accept-encoding",
            "content-security-policy": policy,
            "x-content-type-options": "nosniff",
            "referrer-policy": "same-origin",
            "cross-origin-opener-policy": "same-origin",
        }
        if self.tag in request_headers.get("if-none-match", ""):
            return Response(status_code=304, headers=headers)
        if _TAKES_GZIP.search(request_headers.get("accept-encoding", "")):
            return Response(self.compressed, 200, headers | {"content-encoding": "gzip"}, self.media_type)
        return Response(self.plain, 200, headers, self.media_type)


@dataclass(frozen=True)
class Site:
    edition: str
    policy: str
    files: dict[str, StaticFile]


@cache
def load() -> Site:
    paths = sorted(path for path in _FOLDER.rglob("*") if path.suffix in _TYPES)
    contents = {path.relative_to(_FOLDER).as_posix(): path.read_bytes() for path in paths}
    contents["shared.js"] = shared_script()
    edition = hashlib.sha256(b"\0".join(contents.values())).hexdigest()[:12]
    # A browser hashes the import map after turning CRLF into LF.
    page = contents["index.html"].replace(b"{edition}", edition.encode()).replace(b"\r\n", b"\n")
    import_map = page.partition(b'<script type="importmap">')[2].partition(b"</script>")[0]
    policy = _POLICY.format(import_map=base64.b64encode(hashlib.sha256(import_map).digest()).decode())
    files = {
        name: StaticFile(_TYPES[Path(name).suffix], content, gzip.compress(content, mtime=0), f'"{edition}"')
        for name, content in (contents | {"index.html": page}).items()
    }
    return Site(edition, policy, files)
