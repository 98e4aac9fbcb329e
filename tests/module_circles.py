"""Fails if the modules of a crate depend on each other in a circle.

    python tests/module_circles.py CRATE_FOLDER...

A module depends on each module that defines something which it names, by `use` or by a path. Re-exports are
followed, so `crate::Entry` is a dependency on the module that defines `Entry`, and not on the root.

A parent and its children are modules like any other. Declaring a child and re-exporting from it are not
dependencies, but a parent whose code names a child's item, while the child names one of the parent's, is a
circle. Inline modules count as part of their file, and `#[cfg(test)]` ones are left out.

It reads paths and not types, so it misses a method that is called on a type which the caller never names.
"""

import re
import sys
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

Name = tuple[str, ...]

NOT_CODE = re.compile(
    r"""//[^\n]* | /\*.*?\*/ | \b[bc]?r(\#*)".*?"\1 | "(?:\\.|[^"\\])*" | '(?:\\.[^']*|[^'\\])'""", re.S | re.X
)
TEST_MODULE = re.compile(r"#\[cfg\(test\)\]\s*mod \w+\s*([{;])")
USE = re.compile(r"(\bpub\b(?:\([^)]*\))?\s*)?\buse\s+([^;<]+);")
CHILD = re.compile(r"\bmod\s+(\w+)\s*;")
DEFINITION = re.compile(r"\b(?:struct|enum|trait|type|fn|const|static|mod|macro_rules!)\s+(?:fn\s+)?(\w+)")
PATH = re.compile(r"(?<![\w.])(?<!\w::)\w+(?:::\w+)*")


@dataclass
class Module:
    defines: set[str]
    #: Each name that a `use` brings in, and its path.
    imports: dict[str, Name] = field(default_factory=dict)
    globs: list[Name] = field(default_factory=list)
    #: The paths in its code and in its private `use` items.
    mentions: set[Name] = field(default_factory=set)


def without_tests(code: str) -> str:
    while found := TEST_MODULE.search(code):
        end, depth = found.end(), int(found[1] == "{")
        while depth:
            depth += {"{": 1, "}": -1}.get(code[end], 0)
            end += 1
        code = code[: found.start()] + code[end:]
    return code


def use_paths(tree: str) -> Iterator[tuple[str, Name]]:
    """The name and the path of each leaf of a `use` tree. A glob's name is `*`."""
    prefixes: list[Name] = [()]
    for path, alias, mark in re.findall(r"([\w:*]*)(?:\s+as\s+(\w+))?\s*([{},]|$)", tree):
        whole = (*prefixes[-1], *filter(None, path.split("::")))
        if mark == "{":
            prefixes.append(whole)
        elif path.endswith("*"):
            yield "*", whole[:-1]
        elif path:
            whole = whole[:-1] if path == "self" else whole
            yield alias or whole[-1], whole
        if mark == "}":
            prefixes.pop()


class Crate:
    def __init__(self, root: Path) -> None:
        self.modules: dict[Name, Module] = {}
        self._read((), root, root.parent)

    def _read(self, name: Name, file: Path, folder: Path) -> None:
        code = without_tests(NOT_CODE.sub(" ", file.read_text()))
        module = self.modules[name] = Module(set(DEFINITION.findall(code)))
        for is_public, tree in USE.findall(code):
            for alias, path in use_paths(tree):
                if alias == "*":
                    module.globs.append(path)
                else:
                    module.imports[alias] = path
                    module.mentions.update([] if is_public else [path])
        module.mentions.update(tuple(path.split("::")) for path in PATH.findall(CHILD.sub("", USE.sub("", code))))
        for child in CHILD.findall(code):
            flat = folder / f"{child}.rs"
            self._read((*name, child), flat if flat.exists() else folder / child / "mod.rs", folder / child)

    def resolve(
        self, at: Name, path: Name, seen: frozenset[tuple[Name, str]] = frozenset()
    ) -> tuple[Name, bool] | None:
        """The module that defines what `path` means in `at`, and whether it means that module itself."""
        if not path:
            return at, True
        first, rest, module = path[0], path[1:], self.modules[at]
        step = {"crate": (), "self": at, "super": at[:-1]}.get(first, (*at, first))
        if step in self.modules and (rest or first not in module.imports):
            return self.resolve(step, rest, seen)
        if (at, first) in seen:
            return None
        seen |= {(at, first)}
        if first in module.imports:
            return self.resolve(at, module.imports[first] + rest, seen)
        if first in module.defines:
            return at, False
        return next(filter(None, (self.resolve(at, glob + path, seen) for glob in module.globs)), None)

    def dependencies(self, name: Name) -> dict[Name, str]:
        """Each module that this one depends on, with one of the items that make it so."""
        found = ((self.resolve(name, path), path) for path in sorted(self.modules[name].mentions))
        return {to[0]: path[-1] for to, path in found if to and not to[1] and to[0] != name}

    def circles(self) -> list[str]:
        """The shortest circle through each module that is in one."""
        graph = {name: self.dependencies(name) for name in self.modules}
        circles = {frozenset(circle): circle for start in graph if (circle := shortest_circle(graph, start))}
        return [
            ", ".join(
                f"{spelt(user)} uses {spelt(used)}::{graph[user][used]}"
                for user, used in zip(circle, circle[1:] + circle[:1], strict=True)
            )
            for circle in circles.values()
        ]


def shortest_circle(graph: dict[Name, dict[Name, str]], start: Name) -> list[Name]:
    routes, reached = deque([[start]]), {start}
    while routes:
        route = routes.popleft()
        if start in graph[route[-1]]:
            return route
        routes.extend([*route, step] for step in graph[route[-1]] if step not in reached)
        reached.update(graph[route[-1]])
    return []


def spelt(name: Name) -> str:
    return "::".join(name) or "crate"


def main(folders: list[str]) -> int:
    roots = [
        root for folder in folders for root in sorted(Path(folder).glob("src/*.rs")) if root.stem in ("lib", "main")
    ]
    if not roots:
        sys.exit("error: none of those folders holds a crate")
    circles = [f"{root}: {circle}" for root in roots for circle in Crate(root).circles()]
    if circles:
        print(*circles, "hint: move what both sides need into a module of its own", sep="\n", file=sys.stderr)
    return 1 if circles else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
