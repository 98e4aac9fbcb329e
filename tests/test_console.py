"""The console, in a real browser against the real daemon. No test may make it log an error."""

import json
import re
import signal
import threading

import pytest
from playwright.sync_api import expect, sync_playwright
from support.browser import NARROW, WIDE, Console, launch
from support.chat import assistant, call, config, conversation, result, user
from support.mock import SUMMARY, Refuse, Reply
from support.openclaw import events, legacy

KEY = "agent:main:main"
MARKUP = '<img src=x onerror="alert(1)"><script>alert(2)</script><b>bold</b>'
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield launch(playwright)


@pytest.fixture
def console(browser, tersely, mock):
    tersely.start(config(mock))
    with browser.new_context(viewport=WIDE) as context:
        console = Console(context.new_page(), tersely)
        yield console
        assert console.errors == []


@pytest.fixture
def session(console):
    session = console.tersely.session(KEY)
    session.append(conversation(8))
    return session


def with_unruly(mock, guests, **acts):
    plugins = {"entries": {"unruly": {"path": str(guests / "unruly.wasm"), "config": acts}}}
    return config(mock, top={"plugins": plugins})


def import_entries(tersely, entries):
    linked = [{**entry, "id": f"e{n}", "parentId": f"e{n - 1}" if n else None} for n, entry in enumerate(entries)]
    lines = map(json.dumps, [{"type": "session", "version": 3, "id": "made-up"}, *linked])
    tersely.http.post("/v1/import", params={"key": KEY}, content="\n".join(lines)).raise_for_status()


def test_import_inspect_preview_commit_undo_and_chat(console, tersely, mock, sample):
    mock.window = 64_000
    tersely.configure(config(mock))
    page = console.sign_in()
    expect(page.get_by_text("No sessions yet")).to_be_visible()
    expect(console.region("Connect an agent")).to_contain_text(f"{tersely.url}/proxy/anthropic")

    page.get_by_label("Transcript file").set_input_files(sample)
    expect(console.region("Transcript")).to_contain_text("410")
    session = tersely.session(tersely.get("/v1/sessions")["sessions"][0]["key"])
    before = session.describe()["tokens"]
    expect(console.region("In the window now")).to_contain_text(f"{before:,} of 64,000 tokens")
    expect(page.locator(".sessions .use")).to_have_text(f"{round(before / 640)}%")
    expect(console.region("Context over time")).to_contain_text("compacts at")

    page.get_by_role("link", name="Compact…").click()
    page.get_by_label("Provider").select_option("digest")
    console.button("Preview").click()
    expect(console.fact("Written by")).to_have_text("digest")
    previewed = page.get_by_label("Text of Draft A").text_content()
    assert session.entries("compaction") == []

    console.button("Commit").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("In force")
    expect(console.fact("Written by")).to_have_text("digest")
    assert page.get_by_label("Text of the summary").text_content() == previewed
    assert session.describe()["tokens"] < before

    console.button("Undo").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("Undone")
    assert session.describe()["tokens"] == before

    rest = threading.Event()
    mock.reply["m"] = Reply(["On it, ", "and done."], hold=rest)
    console.open("session", key=session.key)
    page.get_by_label("Message").fill("Carry on, please.")
    page.keyboard.press("Enter")
    expect(page.locator(".writing")).to_contain_text("On it,")
    rest.set()
    expect(console.button("Send")).to_be_visible()
    expect(page.get_by_text("On it, and done.")).to_have_count(1)
    expect(page.get_by_text("On it, and done.")).to_be_in_viewport()
    assert session.said()[-2:] == [("user", "Carry on, please."), ("assistant", "On it, and done.")]


def test_two_drafts_are_compared_and_one_is_edited_before_it_is_committed(console, session, mock):
    page = console.sign_in()
    console.open("preview", key=KEY)
    page.get_by_label("Instructions").fill("Dwell on module 3.")
    console.button("Compare two").click()
    a, b = console.region("Draft A"), console.region("Draft B")
    for draft, author in [(a, "summarizeInStages"), (b, "digest")]:
        console.button("Preview", draft).click()
        expect(console.fact("Written by", draft)).to_have_text(author)
    assert "Dwell on module 3." in mock.to("s")[0].text

    session.append([user("One more thing.")])
    console.button("Edit", a).click()
    a.get_by_role("textbox").fill("All eight modules are fine.")
    console.button("Commit", a).click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("In force")
    expect(console.fact("Written by")).to_have_text("edited")
    assert session.entries("compaction")[0]["summary"].startswith("All eight modules are fine.")
    assert session.context()["messages"][-1] == user("One more thing."), "it came after the preview"


def test_a_compaction_shows_its_failed_attempts_and_marks_what_was_lost(console, tersely, mock, guests):
    unruly = with_unruly(mock, guests, hook="trap")
    unruly["agents"]["defaults"]["compaction"]["mode"] = "default"
    tersely.configure(unruly)
    session = tersely.session(KEY)
    session.append([user("Keep KEPT_NAME.\nForget LOST_NAME."), assistant("I see other_name."), *conversation(8)])
    made = session.compact(summary="The user said: Keep KEPT_NAME.")

    page = console.sign_in()
    console.open("compaction", key=KEY, id=made["entryId"])
    expect(page.get_by_role("list", name="Attempts")).to_contain_text(re.compile("crashed.*gave up", re.S))
    expect(console.fact("User's lines kept")).to_have_text("1 of 10")
    console.button("What was lost").click()
    console.button("LOST_NAME").click()
    first = page.locator(".target")
    expect(first.locator("mark")).to_have_text(["Forget LOST_NAME."])
    expect(page.locator(".target + .entry mark")).to_have_text(["other_name"])

    console.button("Pin", first).click()
    expect(console.button("Unpin", first)).to_be_visible()
    assert session.describe()["pins"] == [first.get_attribute("data-id")]
    console.button("Branch from here").click()
    expect(console.region("Transcript")).to_contain_text("Module 7 is fine.")
    assert len(tersely.get("/v1/sessions")["sessions"]) == 2


def test_the_transcript_folds_and_hides_what_the_models_view_shows(console, tersely, mock):
    import_entries(
        tersely, [{"type": "custom_message", "customType": "x", "content": "A hidden note.", "display": False}]
    )
    mock.script("m", "Hello.")
    session = tersely.session(KEY)
    session.append([user("Read it."), call("c", path="a.rs"), result("c", "x" * 300 + " the last words")])
    session.turn("And then?", system="Be brief.")

    page = console.sign_in()
    console.open("session", key=KEY)
    transcript = console.region("Transcript")
    expect(transcript).to_contain_text("Hello.")
    expect(transcript).not_to_contain_text(re.compile("A hidden note|Be brief|the last words"))
    transcript.get_by_text("Result").click()
    expect(transcript).to_contain_text("the last words")

    console.button("What the model gets").click()
    expect(page.locator(".part strong")).to_have_text(
        ["system", "user", "user", "assistant", "toolResult", "user", "assistant"]
    )
    expect(console.region("What the model gets")).to_contain_text(re.compile("Be brief.*A hidden note.*the last words"))

    session.append(conversation(4))
    session.compact()
    session.append([user("After it.")])
    expect(page.locator(".part strong")).to_have_count(4)
    console.button("Transcript").click()
    expect(page.locator(".covered").last).to_contain_text("Module 3 is fine.")


def test_the_list_is_live_and_keeps_pins_archives_and_unread_marks(console, session, tersely):
    page = console.sign_in()
    names = page.locator(".sessions .name")
    other = tersely.session("other")
    other.turn("Hi")
    expect(names).to_have_text(["other", "main"])

    with page.expect_response(lambda response: response.request.method == "PATCH"):
        names.first.click()
    names.last.click()
    console.button("Pin session").click()
    expect(names).to_have_text(["main", "other"])
    other.turn("Again")
    expect(page.locator(".sessions .unread .name")).to_have_text("other")
    names.last.click()
    expect(page.locator(".sessions .unread")).to_have_count(0)

    console.button("Archive").click()
    expect(names).to_have_text(["main"])
    console.button("Archived").click()
    expect(names).to_have_text(["other"])


def test_a_hit_from_before_a_reset_says_that_its_transcript_is_an_earlier_one(console, session):
    session.append([user("What of the quokka?")])
    session.post("reset")
    page = console.sign_in()
    page.keyboard.press("/")
    page.keyboard.type("quokka\n")
    page.locator(".hit").click()
    expect(page.get_by_role("note")).to_contain_text("earlier transcript")
    console.button("Jump to the latest").click()
    expect(page.get_by_role("note")).to_have_count(0)
    console.tersely.request("DELETE", session.path)
    expect(page.get_by_text("main has been deleted.")).to_be_visible()


def test_search_branch_and_chat_by_keyboard_alone(console, session):
    session.append([user("What of the quokka?"), assistant("It is asleep."), *conversation(40, start=8, words=4)])
    session.compact()
    page = console.sign_in()
    keys = page.keyboard

    def tab_to(control):
        control.wait_for(state="attached")
        for _ in range(20):
            keys.press("Tab")
            if control.evaluate("(control) => control === document.activeElement"):
                return keys.press("Enter")
        raise AssertionError(f"Tab does not reach {control}")

    keys.press("/")
    keys.type("quokka\n")
    tab_to(page.locator(".hit"))
    expect(page.locator(".target")).to_be_focused()
    expect(page.locator(".target")).to_contain_text("What of the quokka?")
    keys.press("j")
    expect(page.locator(":focus")).to_contain_text("It is asleep.")
    tab_to(console.button("Branch from here"))
    expect(console.region("Branches").get_by_role("link")).to_have_count(2)
    keys.press("c")
    keys.type("Wake it.\n")
    expect(page.locator("article").last).to_contain_text("ok")
    assert [text for _, text in session.said()[-3:]] == ["It is asleep.", "Wake it.", "ok"]

    keys.press("Escape")
    keys.press("c")
    tab_to(console.button("Switch"))
    expect(console.region("Transcript")).to_contain_text("Module 47 is fine.")


def test_a_failed_turn_says_why_and_is_stored_once_when_sent_again(console, session, mock):
    mock.script("m", Refuse(400, "no thanks"))
    page = console.sign_in()
    console.open("session", key=KEY)
    page.get_by_label("Message").fill("Try this.")
    console.button("Send").click()
    expect(console.region("Transcript").get_by_role("alert")).to_contain_text("no thanks")
    expect(page.get_by_label("Message")).to_have_value("Try this.")
    console.button("Send").click()
    expect(page.locator("article").last).to_contain_text("ok")
    assert session.said().count(("user", "Try this.")) == 1


def test_f33_a_session_of_100_000_entries_is_read_and_drawn_a_window_at_a_time(console, tersely):
    roles = ["user", "assistant"]
    entries = [{"type": "message", "message": {"role": roles[n % 2], "content": f"Entry {n}"}} for n in range(100_000)]
    entries[99_950] = {"type": "compaction", "summary": "So far.", "firstKeptEntryId": "e99940"}
    import_entries(tersely, entries)

    page, pages = console.sign_in(), []
    page.on("request", lambda request: "/history" in request.url and pages.append(request.url))
    console.open("session", key=KEY)
    expect(page.get_by_text("Entry 99999")).to_be_in_viewport()
    expect(console.region("Context over time")).to_contain_text("last 4,000 entries")
    assert len(pages) <= 4

    # Scrolls by steps, and notes each time that the rows in view did not move by just that step.
    scroll = """async (scroller, [step, goal]) => {
        const frame = () => new Promise(requestAnimationFrame);
        const box = scroller.getBoundingClientRect();
        let [jumps, most] = [0, 0];
        while (!scroller.querySelector(`[data-id="${goal}"]`)) {
            const rows = [...scroller.querySelectorAll("article")];
            const row = rows.find((row) => row.getBoundingClientRect().top > box.top);
            scroller.scrollTop += step;
            const top = row.getBoundingClientRect().top;
            await frame().then(frame);
            jumps += Math.abs(row.getBoundingClientRect().top - top) > 2;
            most = Math.max(most, rows.length);
        }
        const ids = [...scroller.querySelectorAll("article")].map((row) => Number(row.dataset.id.slice(1)));
        return { jumps, few: most < 250, ordered: ids.every((id, at) => id === ids[0] + at) };
    }"""
    steady = {"jumps": 0, "few": True, "ordered": True}
    assert console.region("Transcript").evaluate(scroll, [-900, "e99400"]) == steady
    assert console.region("Transcript").evaluate(scroll, [900, "e99900"]) == steady
    console.open("session", key=KEY, at="e50000")
    expect(page.get_by_text("Entry 50000")).to_be_in_viewport()
    assert console.region("Transcript").evaluate(scroll, [900, "e50400"]) == steady
    console.button("Jump to the latest").click()
    expect(page.get_by_text("Entry 99999")).to_be_in_viewport()


def test_markup_stays_text_and_every_view_passes_axe(console, tersely, mock, guests):
    tersely.configure(with_unruly(mock, guests, provider=[{"print": MARKUP}, "trap"]))
    session = tersely.session(f"agent:main:{MARKUP}")
    talk = [user(MARKUP), call("c", MARKUP, text=MARKUP), result("c", MARKUP), assistant(f"**{MARKUP}** `{MARKUP}`")]
    session.append(conversation(3, words=300) + talk)
    mock.reply["s"] = f"{SUMMARY}\n{MARKUP}"
    made = session.compact(provider="unruly")
    session.append(conversation(2, start=3, words=300) + talk)
    tersely.request("PATCH", session.path, {"label": MARKUP, "unread": True})
    page, key = console.page, session.key
    page.on("dialog", lambda dialog: console.errors.append(dialog.message))

    def check():
        for scheme, size in [("dark", NARROW), ("light", NARROW), ("dark", WIDE), ("light", WIDE)]:
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size(size)
            assert console.findings() == [], (page.url, scheme, size)
        expect(page.locator("body :is(img[src=x], script, b, [style])")).to_have_count(0)

    page.goto(tersely.url)
    page.get_by_role("heading", name="Sign in").wait_for()
    check()
    console.sign_in()
    for name, query, loaded, shows in [
        ("start", {}, ".colophon", ".sessions"),
        ("session", {"key": key}, ".total", ".scroller"),
        ("session", {"key": key, "view": "model"}, ".part", ".scroller"),
        ("session", {"key": key, "view": "details"}, "[data-view=details] .total", "h1"),
        ("compaction", {"key": key, "id": made["entryId"]}, ".attempts", ".attempts"),
        ("search", {"q": "onerror"}, ".hit", ".hits"),
        ("plugins", {}, ".log", "[aria-label='Log of unruly']"),
        ("preview", {"key": key}, ".draft", ".scroller"),
    ]:
        console.open(name, **query)
        page.locator(loaded).first.wait_for()
        expect(page.locator(shows)).to_contain_text(MARKUP)
        if name == "preview":
            console.button("Compare two").click()
            console.button("Preview", console.region("Draft B")).click()
            console.button("Edit").click()
            console.button("What was lost").click()
        check()


def test_a_sign_in_link_works_once_and_a_pasted_token_works_too(console, session, tersely):
    page, link = console.page, tersely.run("console", "--print").stdout.strip()
    page.goto(link)
    expect(page.locator(".sessions")).to_contain_text("main")
    assert page.url == f"{tersely.url}/#/" and tersely.token not in link

    page = page.context.new_page()
    page.goto(link)
    expect(page.get_by_role("alert")).to_contain_text("has been used")
    page.get_by_label("Or paste").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("not this daemon's token")
    page.get_by_label("Or paste").fill(f" {tersely.token} ")
    page.keyboard.press("Enter")
    expect(page.locator(".sessions")).to_contain_text("main")
    assert not any(tersely.token in line or link.split("=")[1] in line for line in tersely.log)


def test_the_page_says_when_the_daemon_is_away_and_recovers(console, session, tersely):
    page = console.sign_in()
    console.open("session", key=KEY)
    expect(console.region("In the window now")).to_contain_text("of 8,000")
    port = int(tersely.url.rsplit(":", 1)[1])
    tersely.stop(signal.SIGKILL)
    banner = page.get_by_text("The daemon is not answering")
    expect(banner).to_be_visible()

    tersely.start(port=port)
    session.append([user("Back again.")])
    expect(console.region("Transcript")).to_contain_text("Back again.")
    expect(banner).to_have_count(0)

    tersely.stop()
    console.open("plugins")
    expect(page.get_by_role("main")).to_contain_text("The daemon does not answer")
    tersely.start(port=port)
    expect(console.region("digest")).to_be_visible()
    console.tolerate("net::ERR_")


def test_the_command_opens_a_browser_or_prints_the_link_or_asks_for_a_daemon(tersely, tmp_path):
    assert "tersely serve" in tersely.fails("console")
    tersely.start()
    tersely.env["PATH"] = str(tmp_path)
    link = re.escape(tersely.url) + "/#code=[0-9a-f]{32}\n"
    assert re.fullmatch(link, tersely.run("console").stdout)

    launcher = tmp_path / "xdg-open"
    launcher.write_text(f'#!/bin/sh\necho "$1" > "{tmp_path}/opened"\n')
    launcher.chmod(0o755)
    assert tersely.run("console").stdout == ""
    assert re.fullmatch(link, (tmp_path / "opened").read_text())


def test_an_import_says_what_the_model_never_gets_and_whose_figures_are_shown(console, tersely, tmp_path):
    lines = events("old", ["Hello", "Hi", "/compact keep names", "Compacted"])
    lines[2]["message"]["usage"] = {"input": 9000, "output": 1}
    lines[3]["message"]["__openclaw"] = {}
    lines[4]["message"]["model"] = "gateway-injected"
    legacy(tmp_path / "state", {KEY: lines}, modelProvider="their", model="m1", totalTokens=9000, contextTokens=90_000)
    tersely.run("import", tmp_path / "state")
    page = console.sign_in()
    console.open("session", key=KEY)
    marked = page.get_by_role("article").filter(has_text="Not sent to the model")
    expect(marked).to_contain_text(["/compact keep names", "Compacted"])
    expect(marked).to_have_count(2)
    expect(page.locator(".sessions .use")).to_have_text("10%")
    expect(page.get_by_text("Last reply: their/m1, at 10% of its window")).to_be_visible()
    expect(page.get_by_text("Next reply: mock/m")).to_be_visible()
    expect(console.region("Context over time")).to_contain_text("As counted at each reply")


def test_the_chart_of_an_empty_session_takes_no_room_until_the_first_message(console, session):
    session.post("reset")
    page = console.sign_in()
    console.open("session", key=KEY)
    expect(console.region("Context over time")).to_contain_text("Starts with the first message")
    expect(page.locator(".plot")).to_be_hidden()
    session.append(conversation(1))
    expect(page.locator(".plot svg")).to_be_visible()
