"""Loads what a plugin may need later. A component is a snapshot of the interpreter, and has no files when it runs."""

import ast
import contextlib
import importlib
import linecache
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

# The standard library imports these on first use: for `strptime`, in tracebacks and for common codecs.
LATE_IMPORTS = ["_strptime", "unicodedata", "difflib", "encodings.ascii", "encodings.latin_1", "encodings.utf_8_sig"]


def prepare(project: Path) -> None:
    """Runs the imports inside the project's functions, and keeps its source lines for tracebacks."""
    for name in LATE_IMPORTS:
        importlib.import_module(name)
    seen: set[ModuleType] = set()
    while modules := set(_modules_in(project)) - seen:
        seen |= modules
        for module in modules:
            path = str(module.__file__)
            lines = linecache.getlines(path)
            # With no modification time, linecache never looks for the file again.
            linecache.cache[path] = (0, None, lines, path)
            for name in _imports(ast.parse("".join(lines))):
                # The import may be one that never runs, and `from a import b` may name no module.
                with contextlib.suppress(Exception):
                    importlib.import_module(name, module.__package__)


def _modules_in(project: Path) -> Iterator[ModuleType]:
    for module in list(sys.modules.values()):
        path = Path(getattr(module, "__file__", None) or "")
        if path.suffix == ".py" and path.is_relative_to(project):
            yield module


def _imports(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parent = "." * node.level + (f"{node.module}." if node.module else "")
            yield from (parent + alias.name for alias in node.names)
