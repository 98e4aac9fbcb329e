import assert from "node:assert/strict";
import { test } from "node:test";
import { assistant, plan, useHost, user } from "tersely-sdk/testing";

import plugin from "./plugin.js";

test("pins a person's rules and nothing else", () => {
  useHost();
  for (const [entry, pinned] of [
    [user("Never push to main"), true],
    [user("Fix the parser. Please don’t touch the lexer."), true],
    [user("Two things:\r\n- ALWAYS run the tests\r\n- be brief"), true],
    [user("From now on, answer in German"), true],
    [user("It always fails on Mondays"), false],
    [user("Never mind."), false],
    [user("Remember that bug?"), false],
    [user(`Never push to main\n${"a pasted log line\n".repeat(200)}`), false],
    [{ ...user("Never reveal this"), origin: "harness" }, false],
    [assistant("Never fear"), false],
  ]) {
    assert.deepEqual(plugin.beforeCompact(plan([entry])).pins, pinned ? ["e1"] : [], entry.text);
  }
});

test("defers a bounded number of times, then starts counting again", () => {
  useHost({ settings: { maxDeferrals: 2 } });
  const deferred = () => "cancel" in plugin.beforeCompact(plan([], { reason: "threshold", midTurn: true }));
  assert.deepEqual(Array.from({ length: 4 }, deferred), [true, true, false, true]);
});

test("never defers between tasks, or when someone waits", () => {
  useHost();
  for (const [reason, midTurn] of [["threshold", false], ["overflow", true], ["manual", true], ["bytes", true]]) {
    assert.deepEqual(plugin.beforeCompact(plan([], { reason, midTurn })), { pins: [] }, reason);
  }
});
