"""`plugin new` and `plugin build` on awkward input, and the SDKs as packages. Nothing here runs a component."""

import json
import os
import re
import shutil

import pytest
from support.daemon import ROOT
from support.toolchains import TOOLS, shell


def tree(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("folder", "more", "expected"),
    [("My_Notes v2", [], "my-notes-v2"), ("a/b/2fast/", [], "2fast"), ("ノート", ["--id", "notes"], "notes")],
)
def test_the_id_defaults_to_the_folders_name(tersely, tmp_path, folder, more, expected):
    tersely.run("plugin", "new", folder, "--lang", "python", *more, cwd=tmp_path)
    assert f'Plugin("{expected}")' in (tmp_path / folder / "plugin.py").read_text()


@pytest.mark.parametrize(
    ("name", "cause"),
    [("café", "letters a-z"), ("___", "1 to 64"), ("x" * 65, "1 to 64"), ("digest", "itself"), ("2fast", "digit")],
)
def test_an_awkward_name_is_explained(tersely, tmp_path, name, cause):
    message = tersely.fails("plugin", "new", tmp_path / name, "--lang", "rust")
    assert cause in message and "--id" in message
    assert not (tmp_path / name).exists()


def test_new_replaces_no_file(tersely, tmp_path):
    project = tmp_path / "clone"
    project.mkdir()
    (project / "README.md").write_text("Mine")
    assert "`clone`" in tersely.run("plugin", "new", ".", "--lang", "js", cwd=project).stdout
    assert (project / "README.md").read_text() == "Mine"

    before = tree(project)
    for language in ("js", "python"):
        assert "plugin.js already exists" in tersely.fails("plugin", "new", project, "--lang", language)
    assert tree(project) == before


@pytest.mark.parametrize(
    ("language", "tools"),
    [("python", ["componentize-py", "pytest"]), ("js", ["componentize-qjs", "esbuild"]), ("c", ["ziglang"])],
)
def test_a_missing_toolchain_gets_the_command_for_the_tested_versions(tersely, tmp_path, language, tools):
    tested = dict(re.findall(r"(\S+)==(\S+)", (ROOT / "tests/requirements.txt").read_text()))
    tested |= json.loads((ROOT / "package.json").read_text())["devDependencies"]
    tersely.run("plugin", "new", tmp_path / "my notes", "--lang", language)
    tersely.env["PATH"] = str(tmp_path)
    message = tersely.fails("plugin", "build", tmp_path / "my notes")
    assert "my notes' && " in message
    assert dict(re.findall(r"(\S+?)(?:==|@)([\d.]+)", message)) == {tool: tested[tool] for tool in tools}


def test_rust_without_the_target_is_told_how_to_add_it(tersely, tmp_path):
    tersely.run("plugin", "new", tmp_path / "notes", "--lang", "rust")
    tersely.env |= {"PATH": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    assert "rustup.rs" in tersely.fails("plugin", "build", tmp_path / "notes")

    # As rustc answers for a target that it knows and does not have.
    (tmp_path / "rustc").write_text(f"#!/bin/sh\necho {tmp_path}/lib/rustlib/wasm32-unknown-unknown/lib\n")
    (tmp_path / "rustc").chmod(0o755)
    assert "&& rustup target add wasm32-unknown-unknown`" in tersely.fails("plugin", "build", tmp_path / "notes")


def test_a_folder_that_is_not_one_plugin_is_explained(tersely, tmp_path):
    assert "holds no plugin" in tersely.fails("plugin", "build", tmp_path)
    (tmp_path / "plugin.py").touch()
    (tmp_path / "plugin.c").touch()
    assert "both plugin.py and plugin.c" in tersely.fails("plugin", "build", tmp_path)


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("plugin.py", "\ndef (", 'File "plugin.py", line 2'),
        ("plugin.py", "", "must define `plugin = Plugin"),
        ("plugin.py", "from tersely_sdk import Plugin\nplugin = Plugin('a')", "defines no provider"),
        ("plugin.py", "import tersely_sdk\ntersely_sdk.settings()", "only during a call"),
        ("plugin.js", "\nexport default {", "plugin.js:2"),
        ("plugin.js", "export default 1", "definePlugin"),
        ("plugin.js", "export default { id: 'a', summarise() {} }", "name it `summarize`"),
        ("plugin.js", "export default { id: 'a' }", "defines no provider"),
        ("plugin.c", "int main() {}", "defines no provider"),
    ],
)
def test_a_failed_build_names_the_cause_and_keeps_the_last_component(tersely, tmp_path, file, text, cause):
    (tmp_path / file).write_text(text)
    (tmp_path / "plugin.wasm").write_text("the last good one")
    tersely.env |= TOOLS
    done = tersely.run("plugin", "build", tmp_path, check=False)
    assert done.returncode == 1 and cause in done.stderr, done.stderr
    assert (tmp_path / "plugin.wasm").read_text() == "the last good one"


def test_the_python_sdk_installs_from_its_wheel_and_passes_the_unit_tests(tmp_path):
    shutil.copytree(ROOT / "sdk/python", tmp_path / "sdk")
    shutil.copytree(ROOT / "plugins/handoff", tmp_path / "handoff", ignore=shutil.ignore_patterns(".*"))
    shell("python -m build --wheel --no-isolation sdk && pip install --no-index --target site sdk/dist/*.whl", tmp_path)
    shutil.rmtree(tmp_path / "sdk/tersely_sdk")
    shell("pytest sdk/tests && pytest handoff", tmp_path, {**os.environ, "PYTHONPATH": str(tmp_path / "site")})
    assert (tmp_path / "site/tersely_sdk/py.typed").exists()


def test_the_js_sdk_installs_from_its_tarball_with_its_types(tmp_path):
    shutil.copytree(ROOT / "sdk/templates/js/provider", tmp_path, dirs_exist_ok=True)
    (tmp_path / "package.json").write_text('{"type": "module"}')
    shell(f"npm install --offline ./$(npm pack --silent '{ROOT}/sdk/js') && node --test", tmp_path)

    (tmp_path / "wrong.ts").write_text(
        'import { definePlugin } from "tersely-sdk";\n'
        "// @ts-expect-error\n"
        'definePlugin({ id: "a", summarize: (plan) => plan.tokenBudget });\n'
    )
    shell("tsc --strict --noEmit --checkJs --module nodenext plugin.js wrong.ts", tmp_path)
