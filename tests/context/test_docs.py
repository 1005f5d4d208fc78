import re
from pathlib import Path

import pytest
from msgspec.structs import fields

from scrubjay.config.file import SECTIONS
from scrubjay.context.hook_loader import ARGUMENTS
from scrubjay.context.policy import GROUPS
from scrubjay.context.profile import Profile

DOCS = Path(__file__).parents[2] / "docs"
PAGES = {name: (DOCS / f"{name}.md").read_text(encoding="utf-8") for name in ("configuration", "run-context", "skills")}


@pytest.mark.parametrize("page", PAGES)
async def test_the_examples_load(site, page):
    site.write("my_hooks.py", re.search(r"# my_hooks.py\n(.*?)```", PAGES["run-context"], re.DOTALL)[1])
    examples = re.findall(r"```toml\n(.*?)```", PAGES[page], re.DOTALL)
    assert examples
    for example in examples:
        await site.start(example)


def test_every_section_key_hook_and_group_is_documented():
    keys = [f"`{field.name}`" for field in fields(Profile)] + [f"[{name}" for name in SECTIONS]
    assert [key for key in keys if key not in PAGES["configuration"]] == []
    assert [name for name in (*ARGUMENTS, *GROUPS) if f"`{name}`" not in PAGES["run-context"]] == []
