import { definePlugin } from "tersely-sdk";

export default definePlugin({
  id: "my-plugin",

  // Pins each message that starts with "Remember", so that every later summary quotes it.
  beforeCompact(plan) {
    const wanted = plan.entries.filter(({ origin, text }) => origin === "person" && /^remember/i.test(text));
    return { pins: wanted.map(({ id }) => id) };
  },
});
