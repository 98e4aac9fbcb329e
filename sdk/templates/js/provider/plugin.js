import { clip, Declined, definePlugin } from "tersely-sdk";

export default definePlugin({
  id: "my-plugin",

  // Gives a line to each thing said, and drops the oldest when room runs out.
  summarize(plan) {
    const said = plan.entries.filter(({ origin, text }) => ["person", "model"].includes(origin) && text.trim());
    const lines = said.map(({ role, text }) => `- ${role}: ${text.slice(0, 200).replaceAll("\n", " ")}`);
    if (plan.previousSummary) lines.unshift(plan.previousSummary);
    if (lines.length === 0) throw new Declined("nothing was said");
    return clip(lines.join("\n"), plan.tokenBudget, "end");
  },
});
