"""Tools that read and change files, confined to the run's workspace."""

import asyncio
import os
import secrets
import stat
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from msgspec import Struct

from scrubjay.context.workspace import files, seen_files
from scrubjay.domain.encoding import TextFile, decode
from scrubjay.domain.errors import Forbidden, Invalid, ScrubjayError
from scrubjay.domain.messages import Message
from scrubjay.domain.records import Json
from scrubjay.domain.text import clean
from scrubjay.store import messages
from scrubjay.tools.builtins.define import A, about, builtin
from scrubjay.tools.runnable import Invocation, RunnableTool, ToolOutput
from scrubjay.tools.shared_files import is_shared, is_shared_name, shared_paths

MAX_FILE_BYTES = 10 * 1024 * 1024
_MAX_SHOWN_CHARS = 40_000
_MAX_LISTED = 1000
_EMPTY = "(The folder is empty.)"

FilePath = Annotated[str, about("Relative to the workspace.", max_length=4096)]


class Read(Struct):
    path: FilePath
    start_line: Annotated[int, about("The first line to show, counted from 1.", ge=1)] = 1


class Write(Struct):
    path: FilePath
    content: str


class Edit(Struct):
    path: FilePath
    old_text: Annotated[str, about("Text that occurs exactly once in the file.", min_length=1)]
    new_text: str


class Listing(Struct):
    path: FilePath = "."


class Delete(Struct):
    path: FilePath


def text_page(text: str, start_line: int) -> str:
    """As many whole lines as a tool result holds, and where to go on."""
    lines = text.split("\n")
    if start_line > len(lines):
        raise Invalid(f"It has only {len(lines)} lines.")
    end, size = start_line, len(lines[start_line - 1])
    while end < len(lines) and (size := size + len(lines[end]) + 1) <= _MAX_SHOWN_CHARS:
        end += 1
    more = f"\n[Lines {start_line} to {end} of {len(lines)}. Go on with start_line={end + 1}.]"
    return "\n".join(lines[start_line - 1 : end]) + (more if end < len(lines) else "")


def _read(path: Path, args: Read) -> str:
    return text_page(decode(files.read_bytes(path, MAX_FILE_BYTES)), args.start_line) or "(The file is empty.)"


def _write(path: Path, args: Write) -> str:
    if args.path.endswith("/"):
        raise Invalid("It names a folder. Write a file in it, and the folder is made too.")
    _replace(path, args.content.encode())
    return f"Wrote {len(args.content)} characters to {args.path}."


def _check_seen(call: Invocation, path: Path, window: Sequence[Message]) -> None:
    if call.workspace and path.is_file():
        text = decode(files.read_bytes(path, MAX_FILE_BYTES))
        if not seen_files.knows(text, call.workspace, path, window, call.in_prompt):
            raise Invalid(
                "Nothing was written: it exists, and you have not read all of it since it last changed. "
                "Read it first, or use workspace_edit."
            )


def _is_append(given: Json) -> bool:
    """Models know these arguments from other tools, and ignoring them would wipe the file."""
    return given.get("append") in (True, "true", "True") or given.get("mode") in ("a", "append")


def _edit(path: Path, args: Edit) -> str:
    file = TextFile(files.read_bytes(path, MAX_FILE_BYTES))
    if (count := file.count(args.old_text)) != 1:
        raise Invalid(f"old_text occurs {count} times in it, and must occur once.")
    _replace(path, file.replace(args.old_text, args.new_text))
    return f"Changed {args.path}."


def _list(path: Path, args: Listing) -> str:
    with os.scandir(path) as entries:
        names = sorted(entry.name + "/" * entry.is_dir(follow_symlinks=False) for entry in entries)
    more = [f"[{len(names) - _MAX_LISTED} more]"] if len(names) > _MAX_LISTED else []
    return "\n".join(names[:_MAX_LISTED] + more) or _EMPTY


def _delete(path: Path, args: Delete) -> str:
    with files.pinned(path) as (name, folder):
        is_folder = stat.S_ISDIR(os.lstat(name, dir_fd=folder).st_mode)
        (os.rmdir if is_folder else os.unlink)(name, dir_fd=folder)
    return f"Deleted {args.path}."


def _replace(path: Path, content: bytes) -> None:
    """A reader, or a crash, finds the old file or the new one and never half of either."""
    with files.pinned(path, make_folders=True) as (name, folder):
        mode, temporary = None, os.path.join(os.path.dirname(name), f".scrubjay-{secrets.token_hex(8)}")
        with suppress(FileNotFoundError):
            mode = stat.S_IMODE(os.lstat(name, dir_fd=folder).st_mode)
        opener = partial(os.open, mode=mode or 0o600, dir_fd=folder)
        try:
            with open(temporary, "xb", opener=opener) as file:
                if mode is not None and hasattr(os, "fchmod"):  # the umask may have taken some of it away
                    os.fchmod(file.fileno(), mode)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            os.replace(temporary, name, src_dir_fd=folder, dst_dir_fd=folder)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(temporary, dir_fd=folder)


def _list_scope(root: Path, shared: Path) -> str:
    """The top of a scope's folder, which need not exist yet, with what it is shown of the agent's workspace."""
    top = files.real(shared)
    lines = sorted(f"{path.relative_to(top)}{'/' * path.is_dir()} (read-only)" for path in shared_paths(shared))
    if files.names_in(root):
        lines.append(_list(root, Listing()))
    return "\n".join(lines) or _EMPTY


def _in_shared(shared: Path, root: Path, path: Path) -> Path | None:
    """The shared file or folder that `path` means: by its name in the scope's folder `root`, or by its own."""
    if not path.is_relative_to(root):
        return path if is_shared(shared, path) else None
    if not is_shared_name(relative := path.relative_to(root)):
        return None
    if len(relative.parts) == 1:
        relative = Path(files.named(files.names_in(shared), relative.name) or relative)
    if not is_shared(shared, path := files.real(shared / relative)):
        raise Forbidden("It is outside the workspace.")
    return path


@contextmanager
def _naming(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Invalid(f"{path}: {error.strerror}.") from error
    except ScrubjayError as error:
        raise type(error)(f"{path}: {error}") from error


class FileTools:
    """`private` gives the server's own files and folders, which stay out of reach even inside a workspace."""

    def __init__(self, private: Callable[[], Collection[Path]], changed: Callable[[Path | None], None]) -> None:
        self._private, self._changed = private, changed
        self._write_lock = asyncio.Lock()  # two conversations that edit one file lose no edit
        reads: dict[str, Any] = {"idempotent": True, "parallel": True}
        self.tools = (
            self._tool("workspace_delete", "Delete a file or an empty folder of your workspace.", Delete, _delete),
            self._tool("workspace_edit", "Replace one passage in a file of your workspace.", Edit, _edit),
            self._tool("workspace_list", "List a folder of your workspace.", Listing, _list, **reads),
            self._tool("workspace_read", "Read a text file of your workspace.", Read, _read, **reads),
            self._tool("workspace_write", "Create a workspace file, or replace one you have read.", Write, _write),
        )

    def _tool(
        self, name: str, description: str, arguments: type[A], act: Callable[[Path, A], str], **options: Any
    ) -> RunnableTool:
        changes = not options

        def confined(call: Invocation, args: Any, window: Sequence[Message] | None = None) -> ToolOutput:
            with _naming(args.path):
                path = self._locate(call, args.path, changes, name == "workspace_delete")
                at_top = name == "workspace_list" and call.workspace and path == files.real(call.workspace)
                if at_top and call.shared_workspace:
                    return ToolOutput(clean(_list_scope(path, call.shared_workspace)))
                if window is not None:
                    _check_seen(call, path, window)
                return ToolOutput(clean(act(path, args)))

        async def run(call: Invocation, args: A) -> ToolOutput:
            if name == "workspace_write" and _is_append(call.args):
                raise Invalid("Nothing was written: this tool replaces the whole file. Add to it with workspace_edit.")
            if not changes:
                return await asyncio.to_thread(confined, call, args)
            window = None
            if name == "workspace_write" and call.run:  # a client that runs the tool itself is not a model
                window = await messages.in_window(call.store, call.run.conversation_id)
            async with self._write_lock:
                outcome = await asyncio.to_thread(confined, call, args, window)
            self._changed(call.workspace)
            return outcome

        return builtin(name, description, arguments, run, outside=changes, **options)

    def read_bytes(self, call: Invocation, given: str, limit: int) -> bytes:
        """Of a file that `workspace_read` could reach."""
        with _naming(given):
            return files.read_bytes(self._locate(call, given, False, False), limit)

    def _locate(self, call: Invocation, given: str, changes: bool, keep_link: bool) -> Path:
        if call.workspace is None or "\x00" in given:
            raise Invalid("It is not a path in a workspace.")
        root = files.real(call.workspace)
        path = root / given
        keep_link = keep_link and path.is_symlink()
        path = files.real(path.parent) / path.name if keep_link else files.real(path)
        if call.shared_workspace and (shared := _in_shared(call.shared_workspace, root, path)):
            if changes:
                raise Forbidden("It is read-only in this conversation. Keep notes in USER.md or MEMORY.md.")
            root, path = files.real(call.shared_workspace), shared
        if not path.is_relative_to(root) or (changes and path == root):
            raise Forbidden("It is outside the workspace.")
        # Letter case is ignored because many file systems ignore it.
        lowered = Path(str(path).lower())
        for private in (Path(os.path.realpath(each).lower()) for each in self._private()):
            prefixes = (f"{private.name}-", f"{private.name}.")  # such as a database's journal
            beside = lowered.parent == private.parent and lowered.name.startswith(prefixes)
            if private.is_relative_to(str(root).lower()) and (lowered.is_relative_to(private) or beside):
                raise Forbidden("It belongs to the server.")
        return path
