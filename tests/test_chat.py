"""`tersely chat`, through a pipe and in a terminal."""

import threading

import pexpect
import pytest
from support.chat import config, conversation, prose
from support.daemon import BINARY
from support.mock import SUMMARY, Refuse, Reply


@pytest.fixture
def terminal(tersely, mock):
    """Opens a chat in a terminal, and waits for its prompt."""
    tersely.configure(config(mock))
    opened = []

    def open_chat():
        env = {**tersely.env, "TERM": "xterm"}
        opened.append(pexpect.spawn(str(BINARY), ["chat"], env=env, encoding="utf-8", timeout=60))
        opened[-1].delaybeforesend = None
        return opened[-1]

    yield open_chat
    for chat in opened:
        chat.close(force=True)


def prompted(chat):
    """Waits until a line is being read, and gives what was shown before."""
    chat.expect_exact("\x1b[?2004h")
    shown = chat.before
    chat.expect_exact("> ")
    return shown + chat.before


def say(chat, text):
    chat.send(text + "\r")
    return prompted(chat)


def leave(chat):
    chat.sendeof()
    chat.expect(pexpect.EOF)
    assert chat.wait() == 0


def test_each_piped_line_is_a_turn_and_only_replies_are_printed(tersely, mock):
    tersely.configure(config(mock))
    mock.script("m", "First.", "NO_REPLY", Reply("Third.\n", thinking="Hm."))
    done = tersely.run("chat", "--session", "work", input="\ufeffOne.\r\n\r\nTwo.\nThree.")
    assert (done.stdout, done.stderr) == ("First.\nThird.\n", "")
    assert [request.last.text for request in mock.requests] == ["One.", "Two.", "Three."]
    assert [session["key"] for session in tersely.json("sessions")["sessions"]] == ["agent:main:work"]


def test_commands_go_to_the_daemon_and_never_to_the_model(tersely, mock):
    tersely.start(config(mock)).session().append(conversation(6))
    shown = tersely.run("chat", "--model", "mock/s", input="/compact\n/status\n/new\nHello.\n").stdout
    assert "Compacted by" in shown and "Compactions: 1" in shown and "Started a new session." in shown
    assert mock.to("m") == [] and [message.text for message in mock.to("s")[-1].messages] == ["Hello."]


def test_a_long_conversation_compacts_and_says_so_when_verbose(tersely, mock):
    tersely.configure(config(mock))
    done = tersely.run("chat", input="\n".join(["/verbose", *(prose(600, n) for n in range(20))]))
    assert done.stdout.count("ok\n") == 20 and "Auto-compaction complete (count 2)" in done.stderr


def test_a_reply_cannot_steer_the_terminal(tersely, mock):
    tersely.configure(config(mock))
    mock.script("m", Reply(["a\x1b", "[2Jb\x9b1m\x07\rc\td"]))
    assert tersely.run("chat", input="Hello.").stdout == "a[2Jb1mc\td\n"


def test_errors_say_what_to_do(tersely, mock):
    assert "agents.defaults.model" in tersely.fails("chat", input="Hello.")
    tersely.configure(config(mock))
    assert "nobody" in tersely.fails("chat", "--model", "nobody/m", input="Hello.")
    mock.script("m", Refuse(401, "Bad key."))
    assert "Bad key." in tersely.fails("chat", input="Hello.\nAgain.\n") and len(mock.requests) == 1


def test_a_chat_opens_where_it_left_off_with_its_line_history(tersely, mock, terminal):
    mock.script("m", Refuse(400, "Not today."), "Good morning.")
    prompted(chat := terminal())
    assert "Not today." in say(chat, "Anyone there?")
    shown = say(chat, "Hello.")
    assert "Good morning." in shown and "% of 8,000]" in shown
    leave(chat)

    shown = prompted(chat := terminal())
    assert "> Hello." in shown and "Good morning." in shown
    say(chat, "\x1b[A")
    assert mock.requests[-1].last.text == "Hello."
    assert (tersely.home / "chat-history").stat().st_mode & 0o777 == 0o600


def test_a_paste_of_several_lines_is_one_message(mock, terminal):
    prompted(chat := terminal())
    say(chat, "\x1b[200~first\rsecond\x1b[201~\x1b\rthird")
    assert [request.last.text for request in mock.requests] == ["first\nsecond\nthird"]


def test_ctrl_c_stops_the_turn_and_not_the_program(mock, terminal):
    hold = threading.Event()
    prompted(chat := terminal())
    for _ in range(2):
        mock.script("m", Reply(["Once upon", " a time"], hold=hold))
        chat.send("Tell a story.\r")
        chat.expect("upon")
        chat.sendintr()
        assert "Stopped." in prompted(chat) and mock.requests[-1].hung_up()
    hold.set()
    chat.send("never sent\x03")
    prompted(chat)
    say(chat, "Hello.")
    assert mock.requests[-1].last.text == "Hello."
    leave(chat)


def test_with_no_daemon_compaction_runs_while_the_user_types(tersely, mock, terminal):
    release = threading.Event()
    mock.reply["s"] = lambda _: release.wait(60) and SUMMARY
    tersely.start(config(mock, threshold="50%")).session().append(conversation(10))
    tersely.stop()
    prompted(chat := terminal())
    say(chat, "Hello.")
    mock.wait_for(lambda request: request.model == "s")
    release.set()
    with pexpect.spawn(str(BINARY), ["logs", "--follow"], env=tersely.env, timeout=60) as logs:
        logs.expect("compaction complete")
    say(chat, "Again.")
    assert ["<summary>" in request.text for request in mock.to("m")] == [False, True]
