// An OpenClaw plugin that hands each compaction to a Tersely daemon.
//
// When `summarize` throws, OpenClaw has its own model write the summary. When OpenClaw's signal fires,
// the compaction fails with no such fallback, so the bridge gives up well before that.

import { readFile } from "node:fs/promises";
import { homedir } from "node:os";
import { join } from "node:path";

const OPENCLAW_TIMEOUT_SECONDS = 180;
/** The rest of OpenClaw's time is left for its fallback. */
const SHARE_OF_TIMEOUT = 0.5;

/**
 * @typedef {{ home?: string, url?: string, token?: string, provider?: string, agent?: string }} Settings
 *
 * @typedef {object} Compaction
 * @property {unknown[]} messages
 * @property {string} [previousSummary]
 * @property {string} [customInstructions]
 * @property {{ identifierPolicy?: string, identifierInstructions?: string }} [summarizationInstructions]
 * @property {AbortSignal} [signal]
 *
 * @typedef {object} OpenClaw
 * @property {Settings} [pluginConfig]
 * @property {{ agents?: { defaults?: { compaction?: { timeoutSeconds?: number } } } }} [config]
 * @property {(provider: { id: string, label: string, summarize(job: Compaction): Promise<string> }) => void} registerCompactionProvider
 *
 * @typedef {{ summary?: string | null, reason?: string, error?: { message: string, hint: string } }} Answer
 */

export default {
  id: "tersely",
  /** @param {OpenClaw} api */
  register(api) {
    const seconds = api.config?.agents?.defaults?.compaction?.timeoutSeconds ?? OPENCLAW_TIMEOUT_SECONDS;
    api.registerCompactionProvider({
      id: "tersely",
      label: "Tersely",
      summarize: (job) => summarize(job, api.pluginConfig ?? {}, Math.ceil(seconds * 1000 * SHARE_OF_TIMEOUT)),
    });
  },
};

/**
 * @param {Compaction} job
 * @param {Settings} settings
 * @param {number} timeoutMs
 */
async function summarize(job, settings, timeoutMs) {
  const { url, token } = await findDaemon(settings);
  const identifiers = job.summarizationInstructions;
  const instructions = [
    job.customInstructions,
    identifiers?.identifierPolicy === "custom" && identifiers.identifierInstructions,
  ];
  const deadline = AbortSignal.timeout(timeoutMs);
  const request = {
    method: "POST",
    headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
    body: JSON.stringify({
      messages: job.messages,
      previousSummary: job.previousSummary,
      instructions: instructions.filter(Boolean).join("\n\n"),
      provider: settings.provider,
      agent: settings.agent,
    }),
    signal: AbortSignal.any(job.signal ? [job.signal, deadline] : [deadline]),
  };
  let answer;
  try {
    answer = /** @type {Answer} */ (await (await fetch(`${url}/v1/summarize`, request)).json());
  } catch (cause) {
    job.signal?.throwIfAborted();
    throw new Error(`Tersely at ${url} ${deadline.aborted ? `took over ${timeoutMs} ms` : "did not answer"}`, { cause });
  }
  if (answer.error) throw new Error(`Tersely refused: ${answer.error.message}; ${answer.error.hint}`);
  if (!answer.summary) throw new Error(`Tersely wrote no summary: ${answer.reason}`);
  return answer.summary;
}

/**
 * Reads the state folder at each call, since a daemon that restarts may take another port.
 * @param {Settings} settings
 */
async function findDaemon({ home, url, token }) {
  const folder = home ?? (process.env.TERSELY_HOME || join(homedir(), ".tersely"));
  /** @param {string} name */
  const read = async (name) => {
    try {
      return (await readFile(join(folder, name), "utf8")).trim();
    } catch (cause) {
      throw new Error(`Tersely has no ${name} in ${folder}; start it with \`tersely serve\``, { cause });
    }
  };
  return { url: url?.replace(/\/+$/, "") ?? `http://${await read("address")}`, token: token ?? (await read("token")) };
}
