"""Looks into the two containers of Office files, zip and OLE, and picks the reader for what they hold."""

import io
from zipfile import ZipFile

from scrubjay.domain.errors import Invalid, TooLarge
from scrubjay.memory.files.media_types import READABLE

ZIP, OLE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"

_ENCRYPTED = "The file is encrypted. Remove its password and send it again."
_MAX_EXPANSION = 10  # times the size limit of a file
_MAX_WORD_EXPANSION = 2  # for Word's XML, which is held in memory as a tree of objects
_OTHER_FORMATS = {
    "WordDocument": "Word's old .doc format can't be read. Save the file as DOCX.",
    "PowerPoint Document": "PowerPoint's old .ppt format can't be read. Save the file as PPTX.",
    "__properties_version1.0": "Outlook's .msg format can't be read. Save the message as .eml.",
}


def _check_unpacked(size: int, limit: int) -> None:
    if size > limit:
        raise TooLarge(f"The file is too large: it unpacks to {size >> 20:,} MB, and the limit is {limit >> 20} MB.")


def read_zip(raw: bytes, max_bytes: int) -> str:
    archive = ZipFile(io.BytesIO(raw))
    sizes = {member.filename.replace("\\", "/").lower(): member.file_size for member in archive.infolist()}
    folders = {name.partition("/")[0] for name in sizes} if "[content_types].xml" in sizes else set()
    manifest = "META-INF/manifest.xml"
    _check_unpacked(sum(member.file_size for member in archive.infolist()), _MAX_EXPANSION * max_bytes)
    if any(member.flag_bits & 1 for member in archive.infolist()):
        raise Invalid(_ENCRYPTED)
    if "word" in folders:
        from scrubjay.memory.files.readers import docx

        _check_unpacked(sum(sizes[name] for name in sizes if name.endswith(".xml")), _MAX_WORD_EXPANSION * max_bytes)
        return docx.read(raw, archive)
    if "ppt" in folders:
        from scrubjay.memory.files.readers import pptx

        return pptx.read(raw)
    if "xl/workbook.bin" in sizes:
        raise Invalid("Excel's binary .xlsb format can't be read. Save the file as XLSX.")
    if "xl/workbook.xml" in sizes:
        from scrubjay.memory.files.readers import xlsx

        return xlsx.read(raw, archive)
    if manifest in archive.namelist():
        if b"encryption-data" in (listed := archive.read(manifest)):
            raise Invalid(_ENCRYPTED)
        if b"opendocument.spreadsheet" not in (archive.read("mimetype") if "mimetype" in sizes else listed):
            raise Invalid("Of OpenDocument files, only spreadsheets can be read. Save this one as DOCX, PPTX or PDF.")
        from scrubjay.memory.files.readers import ods

        return ods.read(archive)
    raise Invalid(f"A zip archive can't be read: send the files in it. {READABLE}")


def read_ole(raw: bytes) -> str:
    from olefile import OleFileIO

    container = OleFileIO(io.BytesIO(raw))
    if container.exists("EncryptedPackage"):
        raise Invalid(_ENCRYPTED)
    if container.exists("Workbook") or container.exists("Book"):
        from xlrd import XLRDError

        from scrubjay.memory.files.readers import xls

        try:
            return xls.read(raw)
        except XLRDError as error:
            if "encrypted" in str(error):
                raise Invalid(_ENCRYPTED) from None
            raise
    known = (message for stream, message in _OTHER_FORMATS.items() if container.exists(stream))
    raise Invalid(next(known, f"The file is damaged, or of a kind that can't be read. {READABLE}"))
