"""A full disk and a read-only folder, on a small file system that each test mounts for itself."""

import contextlib
import errno
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.chat import config, conversation, prose, user
from support.daemon import ApiError
from support.mock_agent import Agent

LONG = prose(20_000)


@contextlib.contextmanager
def mounted(folder, *how):
    if not shutil.which("mount") or subprocess.run(["mount", *how, folder], capture_output=True).returncode:
        pytest.skip("this user may not mount a file system")
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.fixture
def tersely(tersely, compiled, mock):
    with mounted(tersely.home, "-t", "tmpfs", "-o", "size=32m,mode=700", "tmpfs"):
        shutil.copytree(compiled, tersely.home / "cache")
        tersely.configure(config(mock))
        yield tersely
        tersely.stop()


@contextlib.contextmanager
def full(tersely, spare=0):
    ballast = tersely.home / "ballast"
    with ballast.open("wb", buffering=0) as file, pytest.raises(OSError) as refused:
        while True:
            file.write(bytes(1 << 20))
    assert refused.value.errno == errno.ENOSPC
    with ballast.open("r+b") as file:
        file.truncate(ballast.stat().st_size - spare)
    yield
    ballast.unlink()


def refusal(action, *arguments, **options):
    with pytest.raises(ApiError) as refused:
        action(*arguments, **options)
    assert refused.value.hint
    return refused.value


def test_a_full_disk_refuses_each_kind_of_write_and_all_goes_on_when_space_returns(tersely):
    session = tersely.start().session("notes")
    session.append(conversation(6))
    assert tersely.get("/v1/search", q="module")["hits"]
    history, context = session.history(all=True), session.context()
    writes = {
        "append": lambda: session.append([user("more")]),
        "turn": lambda: session.turn("more"),
        "compact": session.compact,
        "reset": lambda: session.post("reset"),
        "label": lambda: tersely.request("PATCH", session.path, {"label": "Notes"}),
        "fork": lambda: session.post("fork"),
        "new session": lambda: tersely.session("new").append([user("hi")]),
        "new agent": lambda: tersely.session("agent:other:new").append([user("hi")]),
        "import": lambda: tersely.request("POST", "/v1/import", conversation(2), name="old.json"),
        "export": lambda: tersely.request("POST", "/v1/export", {"path": str(tersely.home / "export")}),
        "delete": lambda: tersely.request("DELETE", session.path),
    }
    with full(tersely):
        for name, write in writes.items():
            assert refusal(write).code == "disk_full", name
        assert (session.history(all=True), session.context()) == (history, context)
        assert tersely.get("/v1/search", q="module")["hits"]
        assert [row["key"] for row in tersely.get("/v1/sessions")["sessions"]] == ["agent:main:notes"]
    for write in writes.values():
        write()
    assert tersely.restart().session("new").turn("Still there?")["reply"] == "ok"


def test_the_proxy_forwards_while_the_disk_is_full(tersely, mock):
    known, new = Agent(tersely.start()), Agent(tersely, key="another-client")
    known.turn("one")
    with full(tersely):
        for n in range(3):
            known.turn(f"meanwhile {n}")
            new.turn(f"meanwhile {n}")
    known.recite(12).ask()
    assert "<summary>" in mock.to("m")[-1].text and mock.overflows == 0


def test_writes_that_were_queued_behind_a_failed_one_leave_the_session_whole(tersely):
    session = tersely.start().session("notes")
    session.append([user("first")])

    def write(n):
        """What is small fits, but builds on what did not."""
        try:
            if n % 3 == 0:
                session.append([user(LONG * 30)])
            elif n % 3 == 1:
                tersely.request("PATCH", session.path, {"label": str(n)})
            else:
                session.append([user(f"small {n}")])
                return f"small {n}"
        except ApiError as error:
            assert error.code == "disk_full", error

    with full(tersely, spare=2 << 20), ThreadPoolExecutor(8) as pool:
        acknowledged = {"first", *pool.map(write, range(120))} - {None}
    session = tersely.restart().session("notes")
    assert {text for _, text in session.said()} == acknowledged
    assert session.turn("Still there?")["reply"] == "ok"


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_stop_on_a_full_disk_loses_nothing(tersely, how):
    tersely.start().session().append([user(LONG)])
    with full(tersely):
        tersely.stop(how)
        listed = tersely.run("sessions", check=False)
        assert "agent:main:main" in listed.stdout or "the disk is full" in listed.stderr, listed
    assert tersely.start().session().said() == [("user", LONG)]


def test_a_read_only_state_folder_is_named_and_files_are_still_compacted(tersely, sample):
    tersely.start().session().append([user("kept")])
    tersely.stop()
    with mounted(tersely.home, "--bind", "-o", "ro", tersely.home):
        for command in (["serve", "--port", "0"], ["import", sample]):
            message = tersely.fails(*command)
            assert "Read-only file system" in message and str(tersely.home) in message
        assert tersely.json("compact", sample, "--provider", "digest")["summary"]
    assert tersely.start().session().said() == [("user", "kept")]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_read_only_store_is_refused_and_taken_up_once_it_can_be_written(tersely, how):
    tersely.start().session().append([user("kept")])
    tersely.stop(how)
    with mounted(tersely.home / "agents", "--bind", "-o", "ro", tersely.home / "agents"):
        session = tersely.start().session()
        refused = refusal(session.append, [user("lost")])
        assert refused.status == 500 and "sessions.sqlite: the store cannot be written" in refused.message
        Agent(tersely).turn("The proxy forwards.")
    session.append([user("more")])
    assert session.said() == [("user", "kept"), ("user", "more")]
