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
