/** The page that an embed snippet frames: a player, and nothing else. */

import "../styles/base.css";
import "./embed.css";
import { createApp, h } from "vue";
import VideoPlayer from "./VideoPlayer.vue";

/**
 * The address ends in `#TOKEN` or `#TOKEN/NAME`, and a browser sends that part to no server's log.
 * Addresses that were handed out earlier end in `#link=TOKEN&path=PATH`.
 */
function sourceOf(hash: string) {
  const fields = new URLSearchParams(hash);
  const [token, name] = fields.has("link")
    ? [fields.get("link"), fields.get("path") ?? undefined]
    : hash.split("/");
  // Nothing but a plain name, so that an address can reach only what its link opens.
  return /^[\w-][\w.~-]*$/.test(token ?? "") && { folder: `/api/links/${token}/`, name };
}

const source = sourceOf(location.hash.slice(1));
const content = () =>
  source ? h(VideoPlayer, source) : h("p", "This address is incomplete. Copy it again.");

createApp(() => h("main", [h("h1", { class: "unseen" }, "Video"), content()])).mount("#app");
addEventListener("hashchange", () => location.reload());

// Back and Forward reuse the page without asking whether the link still works.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
