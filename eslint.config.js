import js from "@eslint/js";
import { defineConfig, globalIgnores } from "eslint/config";
import globals from "globals";
import typescript from "typescript-eslint";

const CONSOLE = "host/server/console/**";

export default defineConfig(
  globalIgnores(["**/target/", "**/.venv/", "**/.tersely/"]),
  js.configs.recommended,
  { files: ["**/*.ts"], extends: [typescript.configs.recommended] },
  { files: [CONSOLE], languageOptions: { globals: globals.browser } },
  { ignores: [CONSOLE], languageOptions: { globals: globals.node } },
  { rules: { eqeqeq: ["error", "smart"], "no-var": "error", "prefer-const": "error" } },
);
