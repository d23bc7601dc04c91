import js from "@eslint/js";
import globals from "globals";

const scripts = "internal/admin/web/js";

// The type checker reads only the files that ask for it.
const typeChecked = {
  create: (context) => ({
    Program(node) {
      if (!context.sourceCode.text.startsWith("// @ts-check\n")) context.report({ node, message: "Start the file with // @ts-check." });
    },
  }),
};

export default [
  // These files are older than the checks.
  {
    ignores: [
      `${scripts}/{client,defences,diagnosis,dom,explain,format,frame,main,parts,plot,scale,store,theme,timechart}.js`,
      `${scripts}/views/{bigkeys,expiries,families,hotkeys,overview,redis,rules}.js`,
    ],
  },
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    plugins: { seawall: { rules: { "type-checked": typeChecked } } },
    rules: { "seawall/type-checked": "error" },
  },
];
