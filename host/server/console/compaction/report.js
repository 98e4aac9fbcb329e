// The figures of one summary, stored or previewed.

/** @import { Attempt, Losses } from "../types.js" */
import { bar, facts, h } from "../lib/dom.js";
import { count, duration, percent } from "../lib/format.js";
import { explain } from "../lib/notices.js";

const OUTCOMES = { ok: "good", declined: "", failed: "bad", crashed: "bad" };

/**
 * Each hook and provider that was asked, and why any failed.
 * @param {Attempt[]} attempts
 */
export function attemptList(attempts) {
  /** @param {Attempt} attempt */
  const row = ({ provider, outcome, error, hint, durationMs }) =>
    h(
      "li",
      {},
      h(
        "p",
        "attempt",
        h("strong", {}, provider),
        h("span", `tag ${OUTCOMES[outcome]}`, outcome),
        h("span", "muted", duration(durationMs)),
      ),
      error && explain({ message: error, hint }),
    );
  // One that went well says no more than the figures do.
  const isNews = attempts.length > 1 || attempts.some(({ outcome }) => outcome !== "ok");
  return isNews && h("ol", { class: "attempts", "aria-label": "Attempts" }, ...attempts.map(row));
}

/** @param {Losses["lines"]} survival */
function kept({ kept, total }) {
  return total === 0
    ? "None to keep"
    : h("span", "kept", `${count(kept)} of ${count(total)}`, bar([["used", kept]], total));
}

/**
 * @param {{ provider?: string | null, standIn?: boolean, tokensBefore?: number, tokensAfter?: number, durationMs?: number }} made
 * @param {Losses | undefined} losses
 */
export function figures({ provider, standIn, tokensBefore = 0, tokensAfter, durationMs }, losses) {
  const saving =
    tokensAfter != null &&
    h(
      "span",
      {},
      `${count(tokensBefore)} → ${count(tokensAfter)} `,
      h("span", "muted", `−${percent(tokensBefore - tokensAfter, tokensBefore)}`),
    );
  return facts([
    ["Written by", h("span", {}, provider ?? "Another program", standIn && h("span", "tag warn", "Stand-in"))],
    ["Took", durationMs != null && duration(durationMs)],
    [saving ? "Tokens" : "Tokens before", saving || (tokensBefore > 0 && count(tokensBefore))],
    ["User's lines kept", losses && kept(losses.lines)],
    ["Names kept", losses && kept(losses.names)],
  ]);
}
