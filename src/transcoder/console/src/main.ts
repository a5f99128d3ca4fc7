import "./styles/base.css";
import "./styles/patterns.css";
import { createApp } from "vue";
import App from "./App.vue";
import { toast } from "./parts/toasts";
import { router } from "./router";

// After an upgrade, the files that this page loads on demand have other names.
addEventListener("vite:preloadError", () =>
  toast("A part of the console did not load. Reload the page.", true),
);

createApp(App).use(router).mount("#app");
