// Run in the build folder by `tersely plugin build`, on the bundle that esbuild made there.
// It writes `exports`, the interfaces that the plugin defines, and `main.mjs`, the component's entry.

import { readFileSync, writeFileSync } from "node:fs";
import { SourceMap } from "node:module";
import { pathToFileURL } from "node:url";

const IMPORTS = ["host", "model", "history", "workspace", "http"];

const { plugin, exportsOf } = await import(pathToFileURL("bundle.mjs").href);
writeFileSync("exports", exportsOf(plugin).join(" "));

// Sources are relative to this folder, two below the project; the SDK's are in `../sdk`.
const map = new SourceMap(JSON.parse(readFileSync("bundle.mjs.map", "utf8")));
const origins = readFileSync("bundle.mjs", "utf8")
  .split("\n")
  .map((text, line) => {
    const found = map.findEntry(line, text.search(/\S/));
    if (!("originalSource" in found) || !found.originalSource?.startsWith("../../")) return "";
    return `${found.originalSource.slice("../../".length)}:${found.originalLine + 1}`;
  });

writeFileSync(
  "main.mjs",
  `${IMPORTS.map((name) => `import ${name} from "tersely:plugin/${name}@0.1.0";`).join("\n")}
import { bind, plugin } from "./bundle.mjs";
export const { about, provider, hook, extension } = bind(plugin, { ${IMPORTS} }, ${JSON.stringify(origins.join("\n"))});
`,
);
