"""The packages that the source imports are the ones that pyproject.toml declares."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[1]
LOADED_BY_OTHERS = {"httptools", "python-multipart", "tzdata"}  # by uvicorn, Starlette and zoneinfo
NOT_OURS = {"letta_client"}  # offered to a tool's code, if the user has installed it


def normal(name):
    return re.sub(r"[-_.]+", "-", re.match(r"[\w.-]+", name)[0]).lower()


def imported_modules():
    for file in (ROOT / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def test_each_imported_package_is_declared_and_each_declared_one_is_used():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    groups = [project["dependencies"], *project["optional-dependencies"].values()]
    declared = {normal(requirement) for group in groups for requirement in group} - {"scrubjay"}
    installed = packages_distributions()
    modules = set(imported_modules()) - sys.stdlib_module_names - NOT_OURS - {"scrubjay"}
    providers = {module: set(map(normal, installed.get(module, [module]))) for module in modules}

    assert {module for module, names in providers.items() if not names & declared} == set()
    assert declared - set().union(*providers.values()) - LOADED_BY_OTHERS == set()
