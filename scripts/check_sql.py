"""Fails if a module outside `store/` holds SQL, or calls a method that takes SQL.

Usage: check_sql.py [PACKAGE_DIRECTORY]
"""

import ast
import re
import sys
from collections.abc import Iterator
from pathlib import Path

SQL = re.compile(
    r"\b(SELECT\b.*\bFROM|INSERT INTO|UPDATE \S+ SET|DELETE FROM|(CREATE|ALTER|DROP) (TABLE|INDEX)|PRAGMA \w"
    r"|ORDER BY|GROUP BY|FOR UPDATE|IS (NOT )?NULL|IN \()|\w (=|<>|!=|<=?|>=?|LIKE) \?",
    re.DOTALL,
)
CONNECTION_METHODS = {"rows", "read", "many", "later", "change", "insert", "script"}
CONNECTION_NAMES = {"tx", "sql", "store", "db"}
TABLE_METHODS = {"select", "first"}
ALWAYS_RAW = {"slow_rows", "for_update", "narrow", "equal", "linked"}
SQL_HELPERS = {"marks", "page_rows", "json_field", "json_holds", "IN_PROJECT", "LISTED", "UNMERGED"}


def last_name(node: ast.expr) -> str:
    """`tx` for both `tx` and `self._tx`."""
    return str(getattr(node, "id", getattr(node, "attr", ""))).lstrip("_")


def violations(source: str) -> Iterator[tuple[int, str]]:
    nodes = list(ast.walk(ast.parse(source)))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    for node in nodes:
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            if node not in docstrings and SQL.search(node.value):
                yield node.lineno, f"SQL {node.value[:60]!r}"
        elif isinstance(node, ast.Attribute):
            owner = last_name(node.value)
            on_connection = node.attr in CONNECTION_METHODS and owner in CONNECTION_NAMES
            on_table = node.attr in TABLE_METHODS and owner.isupper()
            if on_connection or on_table or node.attr in ALWAYS_RAW | SQL_HELPERS:
                yield node.lineno, f"raw query {ast.unparse(node)}"
        elif isinstance(node, ast.Call) and last_name(node.func) == "Where":
            yield node.lineno, "raw query Where"
        elif isinstance(node, ast.alias) and node.name in SQL_HELPERS:
            yield node.lineno, f"raw query {node.name}"


def main(package: Path) -> int:
    found = [
        f"{path}:{line}: {what} belongs in store/"
        for path in sorted(package.rglob("*.py"))
        if not path.is_relative_to(package / "store")
        for line, what in sorted(violations(path.read_text(encoding="utf-8")))
    ]
    for line in found:
        print(line)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1] if sys.argv[1:] else "src/scrubjay")))
