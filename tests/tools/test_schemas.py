import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from scrubjay.domain.errors import Invalid, TooLarge
from scrubjay.tools.schemas.definitions import define

TEXT, WHOLE = {"type": "string"}, {"type": "integer"}
PRELUDE = """
class Colour(str, Enum):
    RED = "red"
class Pace(StrEnum):
    SLOW = auto()
    FAST = "quick"
class Rank(enum.Enum):
    _order_ = "LOW MID TOP"
    LOW = enum.auto()
    MID = 5
    TOP = enum.auto()
class Digit(str, Enum):
    ONE = auto()
class Own(Enum):
    def _generate_next_value_(name, *_): return name
    A = auto()
class Base(BaseModel):
    id: int
class Node(Base):
    untyped = 3
    label: str = Field("x", description="Its name.", max_length=9)
    next: Optional["Node"] = None
Size = Literal[1, 2]
"""
NODE = {
    "type": "object",
    "properties": {
        "id": WHOLE,
        "label": TEXT | {"description": "Its name.", "maxLength": 9, "default": "x"},
        "next": {"type": "object"},
    },
    "required": ["id"],
}


def parameters(signature):
    return define(f"{PRELUDE}\ndef tool({signature}): pass").parameters


@pytest.mark.parametrize(
    ("parameter", "schema", "required"),
    [
        ("Literal['c', 'f']", TEXT | {"enum": ["c", "f"]}, True),
        ("Size", WHOLE | {"enum": [1, 2]}, True),
        ("Colour", TEXT | {"enum": ["red"]}, True),
        ("Pace", TEXT | {"enum": ["slow", "quick"]}, True),
        ("Rank", WHOLE | {"enum": [1, 5, 6]}, True),
        ("Digit", TEXT | {"enum": ["1"]}, True),
        ("Own", {}, True),
        ("typing.Optional[int]", WHOLE, False),
        ("'int | None' = 3", WHOLE | {"default": 3}, False),
        ("int | str", {"anyOf": [WHOLE, TEXT]}, True),
        ("list", {"type": "array", "items": TEXT}, True),
        ("tuple[int, ...]", {"type": "array", "items": WHOLE}, True),
        ("Dict[str, int]", {"type": "object", "additionalProperties": WHOLE}, True),
        ("Annotated[int, Field(ge=1), 'Days.']", WHOLE | {"minimum": 1, "description": "Days."}, True),
        ("float = 1e999", {"type": "number"}, False),
        ("List[Node]", {"type": "array", "items": NODE}, True),
    ],
)
def test_annotations(parameter, schema, required):
    assert parameters(f"x: {parameter}") == {
        "type": "object",
        "properties": {"x": schema},
        "required": ["x"] * required,
    }


SOURCE = '''def helper(): pass
async def plan(self, city: str, agent_state: "AgentState", agent_id: str, *, days=2):
    """Plans a trip.

    Args:
        city (str): Where to,
            in full.
    """
'''


@pytest.mark.parametrize(
    "source", [SOURCE, "\ufeff" + SOURCE, SOURCE.replace("\n", "\r\n"), SOURCE.replace("\n", " \n")]
)
def test_the_last_function_and_its_docstring(source):
    spec = define(source)
    assert (spec.name, spec.description) == ("plan", "Plans a trip.")
    city = TEXT | {"description": "Where to,\nin full."}
    assert spec.parameters["properties"] == {"city": city, "days": WHOLE | {"default": 2}}


def test_the_source_is_not_run(tmp_path):
    touch = f"open({str(tmp_path / 'ran')!r}, 'w')"
    assert define(f"{touch}\ndef tool(x: str = {touch}): pass").name == "tool"
    assert list(tmp_path.iterdir()) == []


DOUBLING = "A0 = int\n" + "".join(f"A{n + 1} = tuple[A{n}, A{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("def f(:", "line 1"),
        ("x = 1", "no function"),
        ("def f(x): pass", "x of f needs a type"),
        ("def f(x: Frame): pass", "Frame can't be described"),
        ("def é(): pass", "ASCII"),
        ("x = " + "-" * 20_000 + "1", "nested too deeply"),
        (DOUBLING + "def f(x: A40): pass", "schema would"),
        (f"class A: '{'x' * 30_000}'\ndef f(x: tuple[{'A,' * 1000}]): pass", "schema would"),
        (f"def f(): '{'x' * 40_000}'", "docstring of f is longer"),
        ("#" * 300_000, "limit is 256000"),
    ],
    ids=lambda value: value[:20],
)
def test_source_that_is_refused(source, cause):
    with pytest.raises((Invalid, TooLarge), match=cause):
        define(source)


def test_given_schemas_are_checked_and_written_out():
    args = {"$defs": {"Item": NODE}, "properties": {"item": {"$ref": "#/$defs/Item"}}}
    assert define("def f(item): pass", None, args).parameters == {"type": "object", "properties": {"item": NODE}}
    with pytest.raises(Invalid, match=r"properties\.x\.type"):
        define("def f(x): pass", {"parameters": {"properties": {"x": {"type": "text"}}}})


annotations = st.recursive(
    st.sampled_from(
        [
            "int",
            "str",
            "None",
            "Any",
            "Node",
            "Size",
            "...",
            "()",
            "Literal[None, 'a']",
            "'['",
            "3",
            "Field(ge=True, max_length=-1)",
        ]
    ),
    lambda inner: st.builds(
        lambda outer, args: f"{outer}[{', '.join(args)}]",
        st.sampled_from(["list", "dict", "tuple", "Union", "Optional", "Annotated", "Literal"]),
        st.lists(inner, min_size=1, max_size=3),
    ),
    max_leaves=6,
)


@given(annotations)
def test_any_annotation_gives_a_valid_schema_or_a_refusal(annotation):
    try:
        schema = parameters(f"x: {annotation}")
    except Invalid as error:
        assert "can't be described" in str(error)
    else:
        Draft202012Validator.check_schema(schema)


@pytest.mark.parametrize(
    ("sections", "kept"),
    [
        ("Args:\n  x: A side.\n  y: A side.\n\nCall it once.\n\nReturns:\n  Area.", "Call it once."),
        ("Args:\n  - x: A side.\n  `y`: A side.\n\nExamples:\n  f(1, 2)", "Examples:\n  f(1, 2)"),
        ("Parameters\n----------\nx, y : int\n    A side.\n\nNotes\n-----\nCall it once.", "Call it once."),
    ],
)
def test_what_a_docstring_says_after_its_parameters_reaches_the_model(sections, kept):
    spec = define(f'def f(x: int, y: int):\n """Multiplies.\n\n{sections}"""')
    assert spec.description == f"Multiplies.\n\n{kept}"
    assert spec.parameters["properties"] == dict.fromkeys("xy", WHOLE | {"description": "A side."})
