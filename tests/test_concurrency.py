"""Seeded clients append, take turns, compact, undo, reset, abort and delete at once, in the same few sessions.

The schedule differs from run to run, so each request is noted with when it began and ended. The checks ask
only what must hold in every order that those times allow.
"""

import json
import math
import random
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import combinations, pairwise
from pathlib import Path

import pytest
import zstandard
from support.chat import assistant, config, prose, user
from support.daemon import ApiError, outcome, text_of
from support.witness import COMPACTED, HOOK, PROMPT, START, TURN_END

CLIENTS, ROUNDS, REQUESTS_PER_ROUND = 6, 4, 25
VETOED = "agent:main:vetoed"
KEYS = ["agent:main:one", "agent:other:two", VETOED]
WEIGHTS = {
    "append": 24,
    "turn": 20,
    "context": 16,
    "compact": 8,
    "undo": 8,
    "rows": 12,
    "abort": 2,
    "reset": 2,
    "delete": 2,
}
INTERRUPTIONS = ("abort", "reset", "delete")
# Any one message fits either of these, and so does a summary with the newest messages.
BUDGETS, LEAST_ROOM = (3000, 5000), 3000
VETO = "this session is under audit"


@dataclass
class Request:
    kind: str
    key: str
    began: int
    ended: float = math.inf
    texts: tuple[str, ...] = ()  # the messages that it stores, each of them unique
    budget: int | None = None
    answer: object = None
    error: ApiError | None = None

    def overlaps(self, began, ended):
        return self.began < ended and began < self.ended

    def __str__(self):
        return f"{self.kind} on {self.key} during {self.began}..{self.ended}"


def reply_to(text):
    return f"Reply to {text.split()[0]}"


class Run:
    """Sends the requests, and keeps them. Its clock is the witness's, so plugin calls are on the same line."""

    def __init__(self, tersely, witness):
        self.tersely, self.witness, self.requests = tersely, witness, []

    def client(self, seed):
        dice = random.Random(seed)
        for n in range(REQUESTS_PER_ROUND):
            [kind] = dice.choices(list(WEIGHTS), list(WEIGHTS.values()))
            text = f"#{seed}/{n} {prose(dice.choice([5, 100, 400]), n)}"
            self.send(kind, dice.choice(KEYS), text, dice)

    def send(self, kind, key, text=None, dice=None):
        session, request = self.tersely.session(key), Request(kind, key, next(self.witness.clock))
        self.requests.append(request)
        match kind:
            case "append":
                request.texts = (text, reply_to(text))[: dice.choice([1, 2])]
                messages = [role(text) for role, text in zip([user, assistant], request.texts, strict=False)]
                answer = outcome(session.append, messages)
            case "turn":
                request.texts, answer = (text,), outcome(session.turn, text)
            case "context":
                request.budget = dice.choice(BUDGETS)
                answer = outcome(session.context, budget=request.budget)
            case "rows":
                answer = outcome(self.rows, session)
            case "delete":
                answer = outcome(self.tersely.request, "DELETE", session.path)
            case _:
                answer = outcome(session.post, kind)
        request.error, request.answer = (answer, None) if isinstance(answer, ApiError) else (None, answer)
        request.ended = next(self.witness.clock)
        return request

    def rows(self, session):
        """The session's own row, the list's, and its own again."""
        before = session.describe()["session"]
        listed = {row["key"]: row for row in self.tersely.get("/v1/sessions")["sessions"]}
        return before, listed.get(session.key), session.describe()["session"]

    def of(self, key, *kinds):
        return [request for request in self.requests if request.key == key and request.kind in kinds]

    def done(self, *kinds):
        return [request for request in self.requests if request.kind in kinds and not request.error]

    def was_interrupted(self, key, began, ended):
        return any(request.overlaps(began, ended) for request in self.of(key, *INTERRUPTIONS))

    def archived(self):
        """The entries of every transcript that a delete took, by its id."""
        transcripts = {}
        for path in (path for request in self.done("delete") for path in request.answer["archives"]):
            lines = zstandard.ZstdDecompressor().decompressobj().decompress(Path(path).read_bytes()).splitlines()
            header, *entries = map(json.loads, lines)
            assert header["id"] not in transcripts
            transcripts[header["id"]] = entries
        return transcripts


def of_type(entries, kind):
    return [entry for entry in entries if entry["type"] == kind]


def messages_in(entries):
    return [text_of(entry["message"]) for entry in of_type(entries, "message")]


def errors_have_a_cause(run, _):
    def surely_exists(request):
        made = (write for write in run.of(request.key, "append", "turn") if not write.error)
        deletes = [delete for delete in run.of(request.key, "delete") if delete is not request]
        return any(
            write.ended < request.began and not any(delete.overlaps(write.began, request.ended) for delete in deletes)
            for write in made
        )

    for request in run.requests:
        match request.error and request.error.code:
            case None | "context_overflow":
                continue
            case "aborted":
                has_cause = run.was_interrupted(request.key, request.began, request.ended)
            case "not_found":
                has_cause = not surely_exists(request)
            case code:
                has_cause = code == "conflict" and request.kind in ("undo", "compact", "delete")
        if not has_cause:
            yield f"{request}: {request.error}"


def cannot_fit_is_true(run, _):
    def most_tokens(request):
        """More than the session can have held: all that was sent and not surely cleared, at two bytes a token."""
        clears = (clear for clear in run.of(request.key, "reset", "delete") if not clear.error)
        since = max((clear.began for clear in clears if clear.ended < request.began), default=0)
        writes = (write for write in run.of(request.key, "append", "turn") if write.overlaps(since, request.ended))
        return sum(len(text) // 2 + 30 for write in writes for text in write.texts)

    for request in run.requests:
        if request.error and request.error.code == "context_overflow":
            is_vetoed = request.key == VETOED and VETO in request.error.message
            if not is_vetoed or most_tokens(request) <= (request.budget or LEAST_ROOM):
                yield f"{request}: {request.error.message}"
        elif request.budget and not request.error and request.answer["tokens"] > request.budget:
            yield f"{request}: {request.answer['tokens']} tokens for a budget of {request.budget}"


def messages_are_stored_once_and_in_order(run, transcripts):
    places = {}
    for transcript, entries in transcripts.items():
        for at, text in enumerate(messages_in(entries)):
            if places.setdefault(text, (transcript, at)) != (transcript, at) and text.startswith("#"):
                yield f"{text[:20]!r} is stored twice"
    stored = []
    for request in run.done("append", "turn"):
        transcript, at = places.get(request.texts[0], (None, 0))
        entries = transcripts.get(transcript, [])
        if transcript != request.answer["sessionId"]:
            yield f"{request}: it is not in the transcript that its answer names"
        elif tuple(messages_in(entries)[at : at + len(request.texts)]) != request.texts:
            yield f"{request}: its messages are not together"
        elif request.kind == "turn" and request.answer["reply"] not in messages_in(entries)[at:]:
            yield f"{request}: its reply is not stored"
        stored.append((transcript, at, request))
    for (transcript, _, first), (same, _, second) in combinations(sorted(stored, key=lambda place: place[1]), 2):
        if transcript == same and second.ended < first.began:
            yield f"{first} is stored before {second}"


def transcripts_have_a_reason(run, transcripts):
    from_resets = {request.answer["sessionId"] for request in run.done("reset")}
    for transcript, entries in transcripts.items():
        if transcript not in from_resets and not messages_in(entries):
            yield f"{transcript} came from neither a message nor a reset"
        if any(entry["parentId"] != before["id"] for before, entry in pairwise(entries)):
            yield f"{transcript} has a branch that no one asked for"


def compactions_are_stored_and_undone_once(run, transcripts):
    stored = {entry["id"] for entries in transcripts.values() for entry in of_type(entries, "compaction")}
    for request in run.done("compact"):
        if request.answer["compacted"] and request.answer["entryId"] not in stored:
            yield f"{request}: it is not stored"
    for undone, times in Counter(request.answer["undone"] for request in run.done("undo")).items():
        if undone not in stored or times > 1:
            yield f"{undone} was undone {times} times"


def the_veto_holds(run, transcripts):
    for transcript in {call.transcript for call in run.witness.calls if call.key == VETOED}:
        if of_type(transcripts.get(transcript, []), "compaction"):
            yield f"{transcript} was compacted"


def the_list_agrees_with_the_row(run, _):
    for request in run.done("rows"):
        before, listed, after = request.answer
        if before == after != listed:
            differences = listed and {name for name in before | listed if before.get(name) != listed.get(name)}
            yield f"{request}: the list differs in {differences or 'having no such row'}"


def kept_events(run, entries):
    """The calls that led to the transcript's last state, oldest first."""
    calls = {call.number: call for call in run.witness.events()}
    states = [entry["data"] for entry in of_type(entries, "custom") if entry["customType"] == "plugin:unruly"]
    kept, number = [], states[-1] if states else None
    while number:
        kept.insert(0, calls[number])
        number = calls[number].state
    return kept


def no_state_is_lost(run, transcripts):
    """Only an abort, a reset or a delete may end a call, and so discard its state."""
    kept = {transcript: kept_events(run, entries) for transcript, entries in transcripts.items()}
    calls = {call.number: call for call in run.witness.events()}
    for call in calls.values():
        line = kept.get(call.transcript, [])
        if call not in line:
            # Calls that were stored together are discarded together.
            first = call
            while first.state and calls[first.state] not in line:
                first = calls[first.state]
            instead = next((other.number for other in line if other.state == first.state), math.inf)
            if not run.was_interrupted(call.key, first.state or 0, max(instead, call.number)):
                yield f"what {call.name} left on {call.key} at {call.number} was lost"


def events_come_once_and_in_order(run, transcripts):
    for transcript, entries in transcripts.items():
        events, order = kept_events(run, entries), [entry["id"] for entry in entries]
        if any(event.name == START for event in events[1:]):
            yield f"{transcript} started after another event"
        if sum(event.name == COMPACTED for event in events) > len(of_type(entries, "compaction")):
            yield f"{transcript} was told of a compaction that it does not have"
        for name in (PROMPT, TURN_END):
            told = [entry["id"] for event in events if event.name == name for entry in event.entries]
            if len(told) != len(set(told)):
                yield f"{transcript} had an entry in two {name} events"
        newest = [event.entries[-1]["id"] for event in events if event.name in (PROMPT, TURN_END) and event.entries]
        if newest != sorted(newest, key=order.index):
            yield f"{transcript} had its events out of order"
    prompted = {text for event in run.witness.named(PROMPT) for text in event.texts}
    for request in run.done("append", "turn"):
        is_owed = len(request.texts) == 1 and not run.was_interrupted(request.key, request.began, request.ended)
        if is_owed and request.texts[0] not in prompted:
            yield f"{request}: the extension never heard of it"


CHECKS = [
    errors_have_a_cause,
    cannot_fit_is_true,
    messages_are_stored_once_and_in_order,
    transcripts_have_a_reason,
    compactions_are_stored_and_undone_once,
    the_veto_holds,
    the_list_agrees_with_the_row,
    no_state_is_lost,
    events_come_once_and_in_order,
]


@pytest.mark.parametrize("seed", [1, 2])
def test_concurrent_clients_leave_what_some_order_of_their_requests_would(tersely, mock, witness, seed):
    mock.reply["m"] = lambda request: f"Answer {next(witness.clock)}."
    witness.acts = lambda call: [{"cancel": VETO}] if (call.name, call.key) == (HOOK, VETOED) else []
    run = Run(tersely.start(config(mock, top=witness.plugins())), witness)
    for lap in range(ROUNDS):
        with ThreadPoolExecutor(CLIENTS) as pool:
            list(pool.map(run.client, [f"{seed}.{lap}.{client}" for client in range(CLIENTS)]))
        for key in KEYS:
            run.send("rows", key)

    # Whatever the schedule was, each session now has to compact, which one of them may not.
    dice = random.Random(seed)
    for key in KEYS:
        for n in range(14):
            run.send("append", key, f"#{key}/{n} {prose(500, n)}", dice)
        assert bool(run.send("context", key, dice=dice).error) == (key == VETOED)

    # Deleting puts all of a key's transcripts in archives, where the checks read them.
    for key in KEYS:
        run.send("abort", key)
    tersely.restart(signal.SIGTERM)
    rows = tersely.get("/v1/sessions")["sessions"]
    for row in rows:
        run.send("delete", row["key"])
    assert tersely.get("/v1/sessions")["sessions"] == []
    transcripts = run.archived()

    found = {check.__name__: list(check(run, transcripts)) for check in CHECKS}
    if report := [f"{name}: {len(breaches)}, such as {breaches[0]}" for name, breaches in found.items() if breaches]:
        pytest.fail("\n".join(report))
    for row in rows:
        assert row["compactionCount"] == len(of_type(transcripts[row["sessionId"]], "compaction"))
