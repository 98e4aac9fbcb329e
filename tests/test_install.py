"""Tersely installs from its packages and from a git URL, with no Wasm toolchain, and works outside the checkout.

The two that compile it are opt-in. They build without optimisation, in target/install or $CARGO_TARGET_DIR.
"""

import json
import os
import shutil
import subprocess
import tarfile

import pytest
from support.daemon import ROOT, Tersely

builds = [pytest.mark.real, pytest.mark.timeout(3600)]


def cargo(*arguments, cwd):
    env = {"CARGO_TARGET_DIR": str(ROOT / "target/install"), **os.environ, "XDG_CACHE_HOME": str(cwd / "nothing")}
    return subprocess.run(["cargo", *arguments], cwd=cwd, env=env, check=True, stdout=subprocess.PIPE, text=True).stdout


def files_in(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def from_packages(folder):
    """The packages depend on each other by version, so a patch stands in for the registry."""
    packing = ["--package", "tersely*", "--locked", "--no-verify", "--allow-dirty", "--target-dir", folder]
    cargo("package", *packing, cwd=ROOT)
    for package in folder.glob("package/*.crate"):
        with tarfile.open(package) as archive:
            archive.extractall(folder / "unpacked")
    # A package's files have a fixed time, by which cargo would take an earlier run's build for fresh.
    for file in (folder / "unpacked").rglob("*"):
        os.utime(file)
    crates = {path.name.rsplit("-", 1)[0]: path for path in (folder / "unpacked").iterdir()}
    binary = crates.pop("tersely")
    patches = [f"--config=patch.crates-io.{name}.path={json.dumps(str(path))}" for name, path in crates.items()]
    cargo("fetch", *patches, cwd=binary)
    return ["--path", binary, *patches]


def from_git(_):
    return ["--git", ROOT.as_uri(), "tersely"]


def test_the_packages_hold_every_file_that_the_binary_embeds():
    listed = set(cargo("package", "--workspace", "--list", "--allow-dirty", "--offline", cwd=ROOT).splitlines())
    embedded = [(ROOT, "wit"), (ROOT, "sdk/templates"), (ROOT, "sdk/rust/src"), (ROOT / "host/server", "console")]
    wanted = {f"{folder}/{path}" for base, folder in embedded for path in files_in(base / folder)}
    assert {path for path in wanted if "__pycache__" not in path} <= listed


@pytest.mark.parametrize("source", [pytest.param(from_packages, marks=builds), pytest.param(from_git, marks=builds)])
def test_it_installs_and_does_its_job(tmp_path, sample, monkeypatch, source):
    cargo("install", "--debug", "--locked", "--root", tmp_path, *source(tmp_path), cwd=tmp_path)
    shutil.rmtree(tmp_path / "unpacked", ignore_errors=True)
    monkeypatch.setattr("support.daemon.BINARY", tmp_path / "bin/tersely")
    tersely = Tersely(tmp_path / "home")
    tersely.env["PATH"] = ""

    done = tersely.json("compact", shutil.copy(sample, tmp_path), cwd=tmp_path)
    assert done["provider"] == "digest" and done["tokensAfter"] < done["tokensBefore"]
    for language in ("rust", "python", "js", "c"):
        tersely.run("plugin", "new", f"my-{language}", "--lang", language, cwd=tmp_path)
        assert (tmp_path / f"my-{language}/.gitignore").exists()
    assert files_in(tmp_path / "my-rust/.tersely/sdk/src") == files_in(ROOT / "sdk/rust/src")
    try:
        assert "<title>" in tersely.start(cwd=tmp_path).http.get("/", follow_redirects=True).text
    finally:
        tersely.stop()
