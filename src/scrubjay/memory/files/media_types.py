"""What a file's name and declared media type say that it is. The reader trusts the content first."""

from pathlib import PurePosixPath

from scrubjay.domain.errors import WrongMediaType

READABLE = "Text, PDF, HTML, DOCX, RTF, PPTX, spreadsheets and email can be read."

_OFFICE = "application/vnd.openxmlformats-officedocument"
BINARY = {
    ".pdf": "application/pdf",
    ".docx": f"{_OFFICE}.wordprocessingml.document",
    ".xlsx": f"{_OFFICE}.spreadsheetml.sheet",
    ".pptx": f"{_OFFICE}.presentationml.presentation",
    ".xls": "application/vnd.ms-excel",
    ".ods": "application/vnd.oasis.opendocument.spreadsheet",
    ".doc": "application/msword",  # often RTF or HTML under that name
}
MEDIA_TYPES = BINARY | {
    ".txt": "text/plain",
    ".html": "text/html",
    ".htm": "text/html",
    ".xhtml": "text/html",
    ".md": "text/markdown",
    ".markdown": "text/markdown",
    ".json": "application/json",
    ".jsonl": "application/jsonl",
    ".csv": "text/csv",
    ".tsv": "text/tab-separated-values",
    ".rtf": "application/rtf",
    ".eml": "message/rfc822",
}
# Source code has too many endings to list, so any other ending is tried as text.
_NOT_TEXT = """
.7z .avi .bmp .db .dll .epub .exe .gif .gz .heic .ico .jar .jpeg .jpg .mov .mp3 .mp4 .odp .odt .ogg .png .ppt .rar .so
.sqlite .tar .tif .tiff .wav .webm .webp .zip
"""


def ending_of(name: str) -> str:
    return PurePosixPath(name).suffix.lower()


def typed_name(original: str, given: str) -> str:
    """Of an upload's two names, the one that tells its format."""
    return original if "." in original else given


def media_type_of(name: str, declared: str | None = None) -> str:
    declared = (declared or "").partition(";")[0].strip().lower()
    if (ending := ending_of(name))[1:2].isalpha():  # "notes v1.2" has none
        return MEDIA_TYPES.get(ending, "text/plain")
    return declared if declared in MEDIA_TYPES.values() else "text/plain"


def check_ending(name: str) -> None:
    if (ending := ending_of(name)) in _NOT_TEXT.split():
        raise WrongMediaType(f"A {ending} file can't be read. {READABLE}")
