"""What counts as an address on the web."""

from urllib.parse import parse_qsl, urlencode, urlsplit


def is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def without_credentials(address: str) -> str:
    """The address without the parts where keys are put: its user, password, query values and fragment."""
    url = urlsplit(address)
    blanked = urlencode([(name, "") for name, value in parse_qsl(url.query) if value])
    return url._replace(netloc=url.netloc.rpartition("@")[2], query=blanked, fragment="").geturl()


def is_image_url(url: str) -> bool:
    """The model's provider opens an image's address, so a scheme such as `file:` must never reach it."""
    return url.startswith(("http://", "https://", "data:image/"))
