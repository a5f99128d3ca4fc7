import vue from "eslint-plugin-vue";
import typescript from "typescript-eslint";

export default [
  { ignores: [".node", "dist", "src/api/schema.d.ts"] },
  ...typescript.configs.strict,
  ...vue.configs["flat/recommended"],
  { files: ["**/*.vue"], languageOptions: { parserOptions: { parser: typescript.parser } } },
  {
    rules: {
      // Layout is Prettier's.
      ...Object.fromEntries(
        Object.entries(vue.rules)
          .filter(([, rule]) => rule.meta.type === "layout")
          .map(([name]) => [`vue/${name}`, "off"]),
      ),
      "vue/no-undef-components": ["error", { ignorePatterns: ["Router(Link|View)"] }],
      "vue/no-v-html": "error",
      "vue/require-default-prop": "off",
    },
  },
];
