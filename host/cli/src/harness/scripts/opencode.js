/* global connect */

/** The built-in providers that need no entry in the configuration, and the variable that moves each. */
const BUILT_IN = { anthropic: "ANTHROPIC_BASE_URL", openai: "OPENAI_BASE_URL" };
const SDKS = ["@ai-sdk/anthropic", "@ai-sdk/openai", "@ai-sdk/openai-compatible"];
/** These of opencode's agents make one request beside the conversation, often to another model. */
const SIDE_AGENTS = ["title", "summary", "compaction"];

/** The size at which opencode compacts a conversation with this model, or 0 if it knows no window. */
function threshold({ context, input, output }, reserved) {
  const reply = Math.min(output || 32_000, 32_000);
  return Math.max(0, input ? input - (reserved ?? Math.min(20_000, reply)) : context - reply);
}

export const Tersely = async () => {
  const tersely = await connect();
  if (!tersely) return {};
  /** By provider. */
  const routes = new Map();
  let config, ownCompaction;

  const tools = tersely.tools.map(({ name, description, inputSchema }) => [
    `tersely_${name}`,
    { description, args: inputSchema.properties, execute: (args, { sessionID }) => tersely.call(name, args, sessionID) },
  ]);

  return {
    tool: Object.fromEntries(tools),
    dispose: async () => void tersely.close(),

    async config(merged) {
      [config, ownCompaction] = [merged, merged.compaction];
      for (const [id, provider] of Object.entries({ anthropic: {}, openai: {}, ...config.provider })) {
        const isBuiltIn = id in BUILT_IN;
        const own = provider.options?.baseURL || provider.api || (isBuiltIn && process.env[BUILT_IN[id]]) || undefined;
        const movesAModel = Object.values(provider.models ?? {}).some((model) => model.provider);
        if ((!own && !isBuiltIn) || movesAModel || (provider.npm && !SDKS.includes(provider.npm))) continue;
        const route = await tersely.route(id, own);
        if (!route) continue;
        routes.set(id, route);
        // Unlike Anthropic's own SDK, this one expects the version in the base URL.
        const baseURL = id === "anthropic" ? route.baseUrl.replace(/(\/v1)?$/, "/v1") : route.baseUrl;
        config.provider = { ...config.provider, [id]: { ...provider, options: { ...provider.options, baseURL } } };
      }
    },

    async "chat.headers"({ agent, model, provider }, { headers }) {
      // A login such as ChatGPT's brings a `fetch` that goes to its own host, whatever the base URL.
      const route = provider.options?.fetch ? undefined : routes.get(model.providerID);
      // The setting is for all models, so it follows the one in use.
      if (!SIDE_AGENTS.includes(agent)) {
        config.compaction = route?.compacts ? { ...ownCompaction, auto: false, prune: false } : ownCompaction;
      }
      if (!route) return;
      headers["x-tersely-opencode-agent"] = agent;
      headers["x-tersely-threshold"] = String(threshold(model.limit, ownCompaction?.reserved));
    },
  };
};
