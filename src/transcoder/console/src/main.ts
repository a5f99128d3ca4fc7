import "./styles/base.css";
import "./styles/patterns.css";
import { createApp, watch } from "vue";
import { access } from "./api/key";
import App from "./App.vue";
import { toast } from "./parts/toasts";
import { router } from "./router";

// After an upgrade, the files that this page loads on demand have other names.
addEventListener("vite:preloadError", () =>
  toast("A part of the console did not load. Reload the page.", true),
);

const app = createApp(App).use(router);
app.mount("#app");

// The next page may be slow to come, and until then this one must show nothing.
watch(
  () => access.isLeaving,
  () => {
    app.unmount();
    document.title = "Transcoder";
  },
);
