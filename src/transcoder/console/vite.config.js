import vue from "@vitejs/plugin-vue";
import { defineConfig } from "vite";

const service = process.env.TRANSCODER_URL || "http://127.0.0.1:8000";

export default defineConfig({
  plugins: [vue({ features: { optionsAPI: false } })],
  build: {
    assetsInlineLimit: 0, // The Content-Security-Policy allows no data: URL.
    chunkSizeWarningLimit: 2000, // Swagger UI and hls.js, which load on demand.
    license: { fileName: "licenses.md" },
    modulePreload: { polyfill: false },
    reportCompressedSize: false,
    rolldownOptions: { input: ["index.html", "embed.html", "docs.html"] },
  },
  server: { proxy: { "/api": service, "/healthz": service, "/openapi.json": service } },
});
