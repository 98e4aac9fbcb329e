/* global SERVER, STANDS_BACK */

import { spawn } from "node:child_process";
import { createInterface } from "node:readline";

/** Starts `tersely mcp`, which ends with the agent. Gives null if it cannot, and the agent then works on its own. */
// eslint-disable-next-line no-unused-vars -- The script that follows calls it. opencode would take an export for a plugin.
async function connect() {
  if (STANDS_BACK) return null;
  const server = spawn(SERVER.command, SERVER.args, {
    env: { ...process.env, ...SERVER.env },
    stdio: ["pipe", "pipe", "ignore"],
    // The terminal's Ctrl-C is the agent's alone.
    detached: true,
  });
  const waiting = new Map();
  let lastId = 0;
  let ended = null;

  // It keeps the agent's process alive only while a call waits.
  const holdProcess = () => [server, server.stdin, server.stdout].forEach((it) => it[waiting.size ? "ref" : "unref"]?.());
  const settle = ({ id, result, error }) => {
    const call = waiting.get(id);
    waiting.delete(id);
    holdProcess();
    if (error) call?.reject(new Error(error.message));
    else call?.resolve(result);
  };
  const end = () => {
    ended = new Error("`tersely mcp` has ended");
    [...waiting.keys()].forEach((id) => settle({ id, error: ended }));
  };
  createInterface({ input: server.stdout }).on("line", (line) => settle(JSON.parse(line)));
  server.on("error", end).on("exit", end);
  server.stdin.on("error", end);

  const request = (method, params) =>
    new Promise((resolve, reject) => {
      if (ended) throw ended;
      waiting.set(++lastId, { resolve, reject });
      holdProcess();
      server.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", id: lastId, method, params })}\n`);
    });

  const listed = await request("tools/list", {}).catch(() => null);
  return (
    listed && {
      tools: listed.tools,

      /** `{baseUrl, compacts}` for a client of `provider` that has this base URL or none. Null if there is no route. */
      async route(provider, baseUrl) {
        const route = await request("tersely/route", { provider, baseUrl }).catch(() => null);
        // Plain HTTP to the daemon must not go out through a company's proxy, key and all.
        if (route) process.env.no_proxy = process.env.NO_PROXY = route.noProxy;
        return route;
      },

      async call(name, args, thread) {
        const result = await request("tools/call", { name, arguments: args, _meta: { "tersely/thread": thread } });
        if (result.isError) throw new Error(result.content[0].text);
        return result.content[0].text;
      },

      close: () => server.stdin.end(),
    }
  );
}
