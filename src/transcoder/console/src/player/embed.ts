/** The page that an embed snippet frames: a player, and nothing else. */

import "../styles/base.css";
import "./embed.css";
import { createApp, h } from "vue";
import { embeddedMedia } from "./media";
import VideoPlayer from "./VideoPlayer.vue";

const media = embeddedMedia(location.hash);
const content = () =>
  media ? h(VideoPlayer, { media }) : h("p", "This address is incomplete. Copy it again.");

createApp(() => h("main", [h("h1", { class: "unseen" }, "Video"), content()])).mount("#app");
addEventListener("hashchange", () => location.reload());

// Back and Forward reuse the page or its files without asking whether the link still works.
addEventListener("pageshow", ({ persisted }) => {
  const [load] = performance.getEntriesByType("navigation") as PerformanceNavigationTiming[];
  if (persisted || load?.type === "back_forward") location.reload();
});
