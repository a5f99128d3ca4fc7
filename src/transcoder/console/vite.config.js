import vue from "@vitejs/plugin-vue";
import { defineConfig } from "vite";

const service = process.env.TRANSCODER_URL || "http://127.0.0.1:8000";

// Shaka Player's style sheet names a font on Google's servers, and pages use only this host.
const dropRemoteFonts = {
  postcssPlugin: "drop-remote-fonts",
  AtRule: { "font-face": (rule) => void (rule.toString().includes("https://") && rule.remove()) },
};

export default defineConfig({
  plugins: [vue({ features: { optionsAPI: false } })],
  css: { postcss: { plugins: [dropRemoteFonts] } },
  build: {
    assetsInlineLimit: 0, // The Content-Security-Policy allows no data: URL.
    chunkSizeWarningLimit: 2000, // Swagger UI and Shaka Player, which load on demand.
    license: { fileName: "licenses.md" },
    modulePreload: { polyfill: false },
    reportCompressedSize: false,
    rolldownOptions: { input: ["index.html", "embed.html", "docs.html"] },
  },
  server: { proxy: { "/api": service, "/healthz": service, "/openapi.json": service } },
});
