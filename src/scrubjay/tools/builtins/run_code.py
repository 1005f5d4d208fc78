"""The tool `run_code`."""

import shutil
from functools import partial
from typing import Annotated, Literal

from msgspec import Struct

from scrubjay.domain.errors import Invalid
from scrubjay.domain.records import Json
from scrubjay.tools.builtins.define import about, builtin
from scrubjay.tools.runnable import Invocation, RunnableTool, ToolOutput
from scrubjay.tools.sandbox.host import Sandbox, job_result

_INTERPRETERS = {
    "js": (["node"], "main.js"),
    "ts": (["node", "--experimental-strip-types", "--no-warnings"], "main.ts"),
    "r": (["Rscript"], "main.r"),
    "java": (["java", "-Xmx512m"], "Main.java"),
}


class RunCode(Struct):
    code: Annotated[str, about("A whole program. Print what you want to see.")]
    language: Literal["python", "js", "ts", "r", "java"] = "python"


def _task(args: RunCode) -> Json:
    if args.language == "python":
        return {"snippet": args.code}
    argv, filename = _INTERPRETERS[args.language]
    if shutil.which(argv[0]) is None:
        raise Invalid(f"Running {args.language} needs {argv[0]}, which is not installed on the server. Use python.")
    return {"argv": argv, "script": {"name": filename, "text": args.code}}


async def _run_code(sandbox: Sandbox, call: Invocation, args: RunCode) -> ToolOutput:
    sandbox.check_call(call)
    # No secrets: the model wrote this code, and could print them.
    public_only, shared = await sandbox.is_public_only(call), call.shared_workspace
    done = await sandbox.run(
        _task(args), call.workspace, call.user_env, shared=shared, project=call.store.project, public_only=public_only
    )
    if args.language == "python" or done.answer or done.problem:
        answer = job_result(done)
        ok, ending = answer.ok, "" if not answer.ok and done.stderr.rstrip().endswith(answer.text) else answer.text
    else:
        ok, ending = done.code == 0, f"Exit status {done.code}." if done.code else ""
    text = "\n".join(part.rstrip("\n") for part in (done.stdout, done.stderr, ending) if part)
    return ToolOutput(text or "It ran and printed nothing.", ok)


def run_code_tool(sandbox: Sandbox) -> RunnableTool:
    description = "Run a program in a sandbox and get its output. Variables don't last from one call to the next."
    run = partial(_run_code, sandbox)
    return builtin("run_code", description, RunCode, run, outside=True, tool_type="letta_builtin")
