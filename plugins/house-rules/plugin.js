// A hook that pins the rules a person lays down, and puts off compaction while the agent is in the middle of a task.

import { definePlugin, setState, settings, state } from "tersely-sdk";

const DEFAULTS = {
  /** A sentence or list item that starts with one of these is a rule. */
  openers: ["always", "never", "do not", "don't", "from now on", "remember", "rule:"],
  /** A longer message is more likely a paste than a rule, and would crowd every later summary. */
  maxRuleTokens: 300,
  maxDeferrals: 3,
};

/** @type {(text: string, openers: string[]) => boolean} */
function statesRule(text, openers) {
  const sentences = text.toLowerCase().replaceAll("’", "'").split(/[.!]\s|\n/);
  return sentences.some((sentence) => {
    const words = `${sentence.replace(/^[\s*\-\d)]*(please,? )?/, "").replaceAll(",", " ")} `;
    const isAside = words.startsWith("never mind") || words.includes("?");
    return !isAside && openers.some((opener) => words.startsWith(`${opener.toLowerCase()} `));
  });
}

export default definePlugin({
  id: "house-rules",
  label: "House rules",

  beforeCompact(plan) {
    const { openers, maxRuleTokens, maxDeferrals } = settings(DEFAULTS);
    const { deferrals } = state({ deferrals: 0 });

    // At the threshold the context still fits. For any other reason, someone is waiting.
    if (plan.reason === "threshold" && plan.midTurn && deferrals < maxDeferrals) {
      setState({ deferrals: deferrals + 1 });
      return { cancel: `the agent is in the middle of a task (${deferrals + 1} of ${maxDeferrals})` };
    }
    if (deferrals > 0) setState({ deferrals: 0 });

    const typed = plan.entries.filter(({ origin, tokens }) => origin === "person" && tokens <= maxRuleTokens);
    return { pins: typed.filter(({ text }) => statesRule(text, openers)).map(({ id }) => id) };
  },
});
