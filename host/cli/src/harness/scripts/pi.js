/* global connect */

const APIS = ["anthropic-messages", "openai-completions", "openai-responses"];
/** Where pi's built-in providers are, unless the user has moved them. */
const USUAL_URLS = { anthropic: "https://api.anthropic.com", openai: "https://api.openai.com/v1" };
/** pi compacts this far below the window, unless its settings say otherwise. */
const RESERVE = 16_384;
/** A model's own base URL. It stays on the model, which outlives this extension. */
const OWN_URL = Symbol.for("tersely.ownUrl");

export default async function (pi) {
  const tersely = await connect();
  if (!tersely) return;
  let compacts = false;

  // `registerProvider` would move all of a provider's models, and drop the key and the headers that the user gave it.
  async function route(_event, { model, sessionManager }) {
    compacts = false;
    if (!APIS.includes(model?.api)) return;
    const own = (model[OWN_URL] ??= model.baseUrl);
    const found = await tersely.route(model.provider, own === USUAL_URLS[model.provider] ? undefined : own);
    model.baseUrl = found?.baseUrl ?? own;
    if (!found) return;
    compacts = found.compacts;
    model.headers = {
      ...model.headers,
      "x-tersely-pi-session": sessionManager.getSessionId(),
      "x-tersely-threshold": String(model.contextWindow - RESERVE),
    };
  }
  for (const event of ["session_start", "model_select", "before_agent_start"]) pi.on(event, route);

  // The event does not say who asked, so this cancels what pi's own threshold would start.
  pi.on("session_before_compact", ({ preparation, customInstructions }, { model }) => {
    const isDue = preparation.tokensBefore > model.contextWindow - preparation.settings.reserveTokens;
    return compacts && isDue && !customInstructions ? { cancel: true } : undefined;
  });
  pi.on("session_shutdown", () => void tersely.close());

  for (const { name, description, inputSchema } of tersely.tools) {
    pi.registerTool({
      name: `tersely_${name}`,
      label: `Tersely ${name}`,
      description,
      parameters: inputSchema,
      async execute(_id, args, _signal, _onUpdate, { sessionManager }) {
        const text = await tersely.call(name, args, sessionManager.getSessionId());
        return { content: [{ type: "text", text }], details: {} };
      },
    });
  }
}
