"""The tools with which an agent edits its blocks, and `send_message`."""

from functools import cache, partial
from typing import Annotated, Literal

from msgspec import Struct

from scrubjay.domain import block_edits as edits
from scrubjay.domain.block_edits import check_unnumbered, label_of
from scrubjay.domain.errors import Invalid
from scrubjay.tools.builtins.block_editor import BlockEditor, editing
from scrubjay.tools.builtins.define import NoArguments, about, builtin
from scrubjay.tools.runnable import Invocation, RunnableTool, ToolOutput

Label = Annotated[str, about("The block's label.")]
OldText = Annotated[str, about("Text that is in the block now, quoted exactly.")]
NewText = Annotated[str, about("What to put in its place. Empty to delete it.")]
Line = Annotated[int, about("Insert after this line. 0 is the top, -1 the end.")]


class Replace(Struct):
    label: Label
    old_string: OldText
    new_string: NewText


async def _replace(call: Invocation, args: Replace) -> ToolOutput:
    change = partial(edits.replace_once, old=args.old_string, new=check_unnumbered(args.new_string))
    return editing(call, lambda editor: editor.edit(args.label, change))


class Insert(Struct):
    label: Label
    new_string: Annotated[str, about("The text to add.")]
    insert_line: Line = -1


async def _insert(call: Invocation, args: Insert) -> ToolOutput:
    change = partial(edits.insert, text=check_unnumbered(args.new_string), after_line=args.insert_line)
    return editing(call, lambda editor: editor.edit(args.label, change))


class Rethink(Struct):
    label: Label
    new_memory: Annotated[str, about("The block's whole new text.")]


async def _rethink(call: Invocation, args: Rethink) -> ToolOutput:
    text = check_unnumbered(args.new_memory)
    return editing(call, lambda editor: editor.edit(args.label, lambda _: text))


class CoreAppend(Struct):
    label: Label
    content: Annotated[str, about("The text to add.")]


async def _core_append(call: Invocation, args: CoreAppend) -> ToolOutput:
    return editing(call, lambda editor: editor.edit(args.label, partial(edits.insert, text=args.content)))


class CoreReplace(Struct):
    label: Label
    old_content: OldText
    new_content: NewText


async def _core_replace(call: Invocation, args: CoreReplace) -> ToolOutput:
    change = partial(edits.replace_all, old=args.old_content, new=args.new_content)
    return editing(call, lambda editor: editor.edit(args.label, change))


class Patch(Struct):
    label: Annotated[str, about("The block that lines before any *** header apply to.")]
    patch: Annotated[str, about("Lines that start with ' ' (context), '-' or '+'. A line '@@' separates hunks.")]


async def _apply_patch(call: Invocation, args: Patch) -> ToolOutput:
    sections = edits.parse_patch(args.label, check_unnumbered(args.patch))

    async def work(editor: BlockEditor) -> None:
        for section in sections:
            match section.action:
                case "add":
                    text = "\n".join(line.removeprefix("+") for line in edits.trimmed(section.lines))
                    await editor.create(section.label, text, section.argument)
                case "update":
                    await editor.edit(section.label, partial(edits.apply_hunks, patch_lines=section.lines))
                case "delete":
                    await editor.delete(section.label)
                case "move":
                    await editor.rename(section.label, section.argument or section.label)

    return editing(call, work)


class Command(Struct):
    command: Literal["create", "str_replace", "insert", "delete", "rename"]
    path: Annotated[str, about("A block's label, or /memories/<label>.")] | None = None
    file_text: Annotated[str, about("create: the first text.")] | None = None
    description: Annotated[str, about("create, rename: what the block is for.")] | None = None
    old_string: OldText | None = None
    new_string: NewText | None = None
    insert_line: Line = -1
    insert_text: Annotated[str, about("insert: the text to add.")] | None = None
    old_path: Annotated[str, about("rename: the present label.")] | None = None
    new_path: Annotated[str, about("rename: the new label.")] | None = None

    def need(self, name: str) -> str:
        given: str | None = getattr(self, name)
        if given is None:
            raise Invalid(f"The command {self.command} needs the argument {name}.")
        return given


async def _rename(args: Command, editor: BlockEditor) -> None:
    label = label_of(args.old_path or args.need("path"))
    if args.description:
        await editor.describe(label, args.description)
    if args.new_path or not args.description:
        await editor.rename(label, label_of(args.need("new_path")))


async def _memory(call: Invocation, args: Command) -> ToolOutput:
    if args.command == "rename":
        return editing(call, partial(_rename, args))
    label = label_of(args.need("path"))
    match args.command:
        case "create":
            misplaced = [name for name in ("content", "value", "new_string", "insert_text") if call.args.get(name)]
            if misplaced and not args.file_text:
                raise Invalid(f"Nothing was created: a new block's text goes in file_text, not in {misplaced[0]}.")
            text = check_unnumbered(args.file_text or "")
            return editing(call, lambda editor: editor.create(label, text, args.description))
        case "str_replace":
            return await _replace(call, Replace(label, args.need("old_string"), args.need("new_string")))
        case "insert":
            return await _insert(call, Insert(label, args.need("insert_text"), args.insert_line))
        case "delete":
            return editing(call, lambda editor: editor.delete(label))


class SendMessage(Struct):
    message: Annotated[str, about("What to say.")]


async def _acknowledge(call: Invocation, args: NoArguments | SendMessage) -> ToolOutput:
    return ToolOutput("Sent." if isinstance(args, SendMessage) else "Done.")


def memory_tools() -> list[RunnableTool]:
    editor = partial(builtin, tool_type="letta_sleeptime_core")
    core = partial(builtin, tool_type="letta_memory_core")
    return [
        editor("memory_insert", "Save something new in one of your memory blocks.", Insert, _insert),
        editor("memory_replace", "Change or delete text that occurs once in a memory block.", Replace, _replace),
        editor("memory_rethink", "Rewrite a whole memory block, to tidy or shorten it.", Rethink, _rethink),
        editor("memory_finish_edits", "Call this when your memory needs no more edits.", NoArguments, _acknowledge),
        core("core_memory_append", "Add a line to the end of a memory block.", CoreAppend, _core_append),
        core("core_memory_replace", "Replace every match of a text in a memory block.", CoreReplace, _core_replace),
        core("memory", "Create, edit, rename, describe or delete your memory blocks.", Command, _memory),
        core(
            "memory_apply_patch",
            "Edit memory blocks with a diff. Each hunk must match one place; one of only '+' lines appends. "
            "To act on several blocks, use the headers '*** Add Block: <label>' (then 'Description: <text>' if you "
            "like), '*** Update Block: <label>', '*** Move to: <new label>' and '*** Delete Block: <label>'.",
            Patch,
            _apply_patch,
        ),
        builtin(
            "send_message", "Send a message to the user. They see nothing else you write.", SendMessage, _acknowledge
        ),
    ]


@cache
def block_tool_names() -> frozenset[str]:
    return frozenset(tool.name for tool in memory_tools()) - {"send_message"}
