import assert from "node:assert/strict";
import { test } from "node:test";
import { assistant, plan, result, useHost, user } from "tersely-sdk/testing";

import plugin from "./plugin.js";

test("lists what was said and leaves out tool output", () => {
  useHost();
  const summary = plugin.summarize(plan([user("Fix the\nbuild"), result("c1", "3,000 lines"), assistant("Fixed.")]));
  assert.equal(summary, "- user: Fix the build\n- assistant: Fixed.");
});
