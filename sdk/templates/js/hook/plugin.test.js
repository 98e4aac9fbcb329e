import assert from "node:assert/strict";
import { test } from "node:test";
import { assistant, plan, user } from "tersely-sdk/testing";

import plugin from "./plugin.js";

test("pins only what a person asks to remember", () => {
  const decision = plugin.beforeCompact(plan([user("Hello"), user("Remember: use tabs"), assistant("Remembered.")]));
  assert.deepEqual(decision, { pins: ["e2"] });
});
