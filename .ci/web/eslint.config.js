import js from "@eslint/js";
import globals from "globals";

// The type checker reads only the files that ask for it.
const typeChecked = {
  create: (context) => ({
    Program(node) {
      if (!context.sourceCode.text.startsWith("// @ts-check\n")) context.report({ node, message: "Start the file with // @ts-check." });
    },
  }),
};

export default [
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    plugins: { seawall: { rules: { "type-checked": typeChecked } } },
    rules: { "seawall/type-checked": "error" },
  },
];
