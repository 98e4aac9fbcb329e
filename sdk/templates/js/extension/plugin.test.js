import assert from "node:assert/strict";
import { test } from "node:test";
import { useHost } from "tersely-sdk/testing";

import plugin from "./plugin.js";

test("counts compactions", () => {
  const host = useHost({ state: 2 });
  const [message] = plugin.onAfterCompaction();
  assert.match(message.text, /^Compaction 3 is done/);
  assert.equal(host.state, 3);
});
