import assert from "node:assert/strict";
import { test } from "node:test";
import { clip, countTokens, Denied, history, http, model, setState, settings, workspace } from "tersely-sdk";
import { plan, useHost, user } from "tersely-sdk/testing";

import { bind, exportsOf } from "../src/component.js";

test("clip gives the longest part that fits, in whole characters", () => {
  useHost();
  const characters = [..."a😀 é😀😀bc語 d".repeat(4)];
  const lengths = [...characters.keys(), characters.length];
  const starts = lengths.map((length) => characters.slice(0, length).join(""));
  const ends = lengths.map((length) => characters.slice(characters.length - length).join(""));
  for (let tokens = 0; tokens < 40; tokens++) {
    const fits = (part) => countTokens(part) <= tokens;
    assert.equal(clip(characters.join(""), tokens), starts.findLast(fits));
    assert.equal(clip(characters.join(""), tokens, "end"), ends.findLast(fits));
  }
});

test("settings lie over their defaults", () => {
  useHost({ settings: { b: 3 } });
  assert.deepEqual(settings({ a: 1, b: 2 }), { a: 1, b: 3 });
});

test("a value that would trap at the boundary throws instead", () => {
  useHost({ model: () => "pong" });
  assert.throws(() => setState(undefined), TypeError);
  assert.throws(() => model.complete({ user: "ping" }), TypeError);
  assert.throws(() => history.read("e1"), TypeError);
});

test("a misspelt handler is refused, and a method of the plugin's own is not", () => {
  assert.throws(() => exportsOf({ id: "a", summarize() {}, on_turn_end() {} }), /name it `onTurnEnd`/);
  assert.deepEqual(exportsOf({ id: "a", summarize() {}, render() {} }), ["provider"]);
});

test("a decision's unset fields are ignored, and a message of the wrong shape is explained", () => {
  const plugin = { id: "a", beforeCompact: () => ({ cancel: undefined, pins: ["e1"] }), onTurnEnd: () => ["text"] };
  const { hook, extension } = bind(plugin, {}, "");
  assert.deepEqual(hook.sessionBeforeCompact(plan([])), { tag: "proceed", val: { instructions: null, pins: ["e1"] } });
  assert.throws(() => extension.onEvent({}, { tag: "turn-end", val: [] }), { val: /{ text, display }, got string/ });
});

test("HTTP bodies are UTF-8", () => {
  useHost({ http: ({ body }) => ({ status: 200, body: new TextDecoder().decode(body) }) });
  assert.deepEqual(http.fetch("http://localhost/", { body: '["é😀 100%"]' }).json(), ["é😀 100%"]);
});

test("the test host keeps writes and denies what it was not given", () => {
  const host = useHost({ history: plan([user("Use TABS"), user("Hello")]).entries });
  workspace.write("a.md", "text");
  setState({ seen: [1, 2] });
  assert.deepEqual([host.files, host.state], [{ "a.md": "text" }, { seen: [1, 2] }]);
  assert.deepEqual(history.search("tabs"), [{ entryId: "e1", snippet: "Use TABS" }]);
  assert.ok(model.completeAll([{ user: "ping", maxTokens: 1 }])[0] instanceof Denied);
  assert.throws(() => http.fetch("http://localhost/"), Denied);
});
