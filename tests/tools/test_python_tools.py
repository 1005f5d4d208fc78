import json
import shutil
import zipfile
from typing import Annotated

import pytest
from pydantic import BaseModel, Field

from scrubjay.domain.errors import Invalid
from scrubjay.tools.function_tools import function_tool
from scrubjay.tools.sandbox.packages import check_requirement


async def test_results_and_output(bench):
    source = "import sys\ndef f(x: Any):\n print('out'); print('err', file=sys.stderr); return x"
    for value, text in [("é", "é"), (None, "None"), (True, "True"), (2.5, "2.5"), ({"a": [None]}, "{'a': [None]}")]:
        outcome = await bench.run(source, {"x": value})
        assert (outcome.ok, outcome.text, outcome.stdout, outcome.stderr) == (True, text, ("out\n",), ("err\n",))


async def test_nul_and_half_an_emoji_leave_the_nearby_text(bench):
    outcome = await bench.run("import os\ndef f():\n os.write(1, b'a\\0\\xffb'); return 'a\\0b\\ud83dc'")
    assert (outcome.text, outcome.stdout) == ("ab\ufffdc", ("a\ufffdb",))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("1 / 0", "ZeroDivisionError: division by zero"),
        ("import sys; sys.exit(3)", "SystemExit: 3"),
        ("import os; os._exit(4)", "status 4 and no result"),
        ("import ctypes; ctypes.string_at(0)", "signal 11"),
    ],
)
async def test_a_failure_is_named_and_the_next_call_works(bench, body, cause):
    outcome = await bench.run(f"def f():\n {body}")
    assert not outcome.ok and outcome.text.startswith("Error executing function f: ") and cause in outcome.text
    assert (await bench.run("def f(): return 1")).text == "1"


async def test_arguments_are_converted_and_checked(bench):
    source = """
from dataclasses import dataclass
@dataclass
class Point:
    x: int
def f(n: int, /, at: Point, pair: tuple[int, str], note: Optional[str], text: str = "d"):
    return repr((n, at, pair, note, text))
"""
    args = {"n": "3", "at": '{"x": 1}', "pair": [1, "a"], "text": None}
    assert (await bench.run(source, args)).text == "(3, Point(x=1), (1, 'a'), None, 'd')"
    assert "n: Expected `int`" in (await bench.run(source, args | {"n": "many"})).text
    assert "no argument m" in (await bench.run(source, args | {"m": 1})).text
    assert "n is required" in (await bench.run(source)).text


async def test_pydantic_models_in_the_source_or_only_in_the_schema(bench):
    source = """
from pydantic import BaseModel
class Item(BaseModel):
    name: str
class Order(BaseModel):
    items: list[Item]
    rush: Optional[bool] = None
async def f(order: Order):
    return order.items[0]
"""
    args = {"order": {"items": [{"name": "tea"}]}}
    assert json.loads((await bench.run(source, args)).data) == {"name": "tea"}
    assert "items.0.name" in (await bench.run(source, {"order": {"items": [{}]}})).text

    class Item(BaseModel):
        name: str

    class Order(BaseModel):
        items: list[Item]

    class Args(BaseModel):
        order: Order

    for signature in ("order: Order", "order"):
        tool = bench.python(f"def f({signature}): return order.items[0].name", Args.model_json_schema())
        assert (await bench.call(tool, args)).text == "tea"


EDIT = """
def f(label: str, agent_state: "AgentState", agent_id: str):
    old = agent_state.memory.get_block(label).value
    agent_state.memory.update_block_value(label, old.replace("Ada", "Eve").replace("kind", "rude"))
    return agent_state.name + " " + agent_id
"""


async def test_changes_to_agent_state_are_saved_beside_those_of_others(bench):
    outcome = await bench.python(EDIT).run(bench.invocation({"label": "human", "agent_id": "forged"}))
    assert outcome.text == f"jay {bench.agent.id}"
    await bench.call("memory_insert", {"label": "human", "new_string": "Bees"})
    await bench.store.write(outcome.effect)
    assert "read-only" in (await bench.run(EDIT, {"label": "rules"})).text
    assert await bench.memory() == {"human": "Name: Eve\nCity: Oslo\nBees", "rules": "Be kind."}


async def test_requirements_are_installed_once(bench, tmp_path, monkeypatch):
    wheel = tmp_path / "jay_probe-1.0-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("jay_probe.py", "ANSWER = 42")
        archive.writestr("jay_probe-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: jay-probe\nVersion: 1.0\n")
        archive.writestr("jay_probe-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr("jay_probe-1.0.dist-info/RECORD", "")
    config = tmp_path / "uv.toml"
    config.write_text(f"no-index = true\nno-cache = true\nfind-links = ['{tmp_path}']")
    for name, value in {"UV_CONFIG_FILE": config, "PIP_NO_INDEX": 1, "PIP_FIND_LINKS": tmp_path}.items():
        monkeypatch.setenv(name, str(value))
    source = "def f():\n import jay_probe; return jay_probe.ANSWER"
    tool = bench.python(source, pip_requirements=("jay-probe==1.0",))
    assert (await bench.call(tool)).text == "42"
    wheel.unlink()
    assert (await bench.call(tool)).text == "42"
    assert "ModuleNotFoundError" in (await bench.run(source)).text
    missing = await bench.call(bench.python(source, pip_requirements=("jay-probe==2.0",)))
    assert not missing.ok and "Couldn't install jay-probe==2.0" in missing.text


@pytest.mark.parametrize("requirement", ["--target=/x", "./here", "a @ file:///a", "a.tar.gz", "a==1\nb", ""])
def test_a_requirement_is_only_a_name_and_versions(requirement):
    assert check_requirement("a-b[c]>=1,<2")
    with pytest.raises(Invalid):
        check_requirement(requirement)


async def test_run_code(bench):
    code = "import os\nprint(os.environ.get('KEY'))\n6 * 7"
    assert (await bench.call("run_code", {"code": code}, env={"KEY": "secret"})).text == "None\n42"
    failed = await bench.call("run_code", {"code": "1 +"})
    assert not failed.ok and "SyntaxError" in failed.text


@pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
async def test_run_code_in_javascript(bench):
    outcome = await bench.call("run_code", {"code": "console.log(6 * 7); process.exit(2)", "language": "js"})
    assert (outcome.ok, outcome.text) == (False, "42\nExit status 2.")


TWO_CLASSES = """
from dataclasses import dataclass
@dataclass
class A:
    n: int
@dataclass
class B:
    m: int
    k: int = 2
"""
WRAPPER = "def wrap(inner): return lambda *args, **named: ['wrapped', inner(*args, **named)]\n@wrap\n"
WRAPPED = "['wrapped', [1, 'jay', None]]"


@pytest.mark.parametrize(
    ("source", "args", "text"),
    [
        ("from pathlib import Path\ndef f(x: Path): return x.name", {"x": "a/b"}, "b"),
        ("def f(x: list[bytes]): return repr(x)", {"x": ["text"]}, "[b'text']"),
        ("import datetime\ndef f(x: datetime.datetime): return x.hour", {"x": "2026-01-31T14:30"}, "14"),
        ("def f(x: Annotated[Optional[int], 'A number.']): return x", {}, "None"),
        ("def f(x: int = Field(3, ge=1)): return x", {}, "3"),
        ("def f(x: date, y: Optional[Path]): return x.day, y.name", {"x": "2026-01-31", "y": "a/b"}, "[31, 'b']"),
        ("def f(x: Optional[str] = None): return x.zfill(5)", {"x": 150}, "00150"),
        ("class A(NamedTuple):\n n: int\ndef f(x: A): return x.n", {"x": {"n": 1}}, "1"),
        (TWO_CLASSES + "def f(x: A | B): return repr(x)", {"x": {"m": 1}}, "B(m=1, k=2)"),
        (TWO_CLASSES + "def f(x: list[B]): return repr(x)", {"x": [{"m": 1, "k": None}]}, "[B(m=1, k=2)]"),
        ("class A(BaseModel):\n n: int = 3\ndef f(x: A): return x.n", {"x": {"n": None}}, "3"),
        (WRAPPER + "def f(x: int, agent_state, y: Optional[int]): return x, agent_state.name, y", {"x": "1"}, WRAPPED),
    ],
)
async def test_what_the_schema_asks_for_is_what_the_call_takes(bench, source, args, text):
    assert (await bench.run(source, args)).text == text


async def test_a_fields_bounds_are_checked(bench):
    assert "greater than or equal to 1" in (await bench.run("def f(x: int = Field(3, ge=1)): pass", {"x": 0})).text


async def test_a_models_field_with_no_default_is_required_even_if_it_may_be_null(bench):
    tool = bench.python("class A(BaseModel):\n n: Optional[int]\n m: Optional[int] = None\ndef f(a: A): return a")
    assert tool.spec.parameters["properties"]["a"]["required"] == ["n"]
    assert (await bench.call(tool, {"a": {"n": None}})).text == "{'n': None, 'm': None}"


@pytest.mark.parametrize(
    "code",
    [
        "import sys\nprint(42)\nsys.exit(0)",
        "import argparse\nargparse.ArgumentParser().parse_args()\n42",
        "open('mine.py', 'w').write('X = 42')\nimport mine\nmine.X",
    ],
)
async def test_run_code_behaves_like_a_script(bench, code):
    outcome = await bench.call("run_code", {"code": code})
    assert (outcome.ok, outcome.text) == (True, "42")


async def test_a_workspace_that_cannot_be_made(bench):
    (bench.home / "file").touch()
    assert "workspace" in (await bench.run("def f(): pass", workspace=bench.home / "file")).text


async def test_a_hosts_function_may_use_pydantics_field(bench):
    def f(a: Annotated[int, Field(description="A.")], b: int = Field(2, ge=1, description="B.")):
        return a + b

    tool = function_tool(f)
    assert [each["description"] for each in tool.spec.parameters["properties"].values()] == ["A.", "B."]
    assert (await bench.call(tool, {"a": 1})).text == "3"
    assert not (await bench.call(tool, {"a": 1, "b": 0})).ok


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("def f(): return os.getenv('KEY'), hashlib.sha256(b'').hexdigest()[:4]", "['v', 'e3b0']"),
        ("async def f(): return await asyncio.sleep(0, 'up')", "up"),
        ("def f(): return Letta(api_key='mine').api_key", "mine"),
        ("def f(): return b'plain words'", "b'plain words'"),
        ("def f():\n yield 1\n yield 2", "[1, 2]"),
        ("def f(): yield 1 / 0", "Error executing function f: ZeroDivisionError: division by zero"),
    ],
)
async def test_modules_that_need_no_import_and_unusual_results(bench, source, text):
    assert (await bench.run(source, env={"KEY": "v"})).text == text


async def test_a_decorator_may_supply_an_argument(bench):
    source = (
        "def wrap(inner): return lambda *args, **named: inner(db='db', **named)\n@wrap\ndef f(x, db): return x + db"
    )
    assert (await bench.call(bench.python(source, {"properties": {"x": {}}}), {"x": "my "})).text == "my db"


async def test_the_defaults_of_an_args_schema_are_used(bench):
    class Item(BaseModel):
        tags: list[str] = Field(default_factory=list)

    class Args(BaseModel):
        item: Item
        n: int = 5
        own: int = 1
        note: str | None = None

    tool = bench.python("def f(item, n, note: str, own=2): return item.tags, n, note, own", Args.model_json_schema())
    assert (await bench.call(tool, {"item": {}})).text == "[[], 5, None, 2]"
    assert (await bench.call(tool, {"item": {}, "n": 6, "note": "a"})).text == "[[], 6, 'a', 2]"
