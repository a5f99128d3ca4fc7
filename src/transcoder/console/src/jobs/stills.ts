/** Small pictures for the list. A video without a poster gives one of its own frames. */

import { fetchWhole } from "../api/client";

const WIDTH = 160;
const TIMEOUT_MS = 30_000;
const MAX_CACHED = 300;

const kept = new Map<string, ImageBitmap>();
let lastVideo: Promise<unknown> = Promise.resolve();

export async function stillOf(url: string, isVideo: boolean, signal: AbortSignal) {
  let still = kept.get(url);
  if (!still) {
    // One video at a time: each takes a decoder, and one of the browser's six connections.
    const making = isVideo ? lastVideo.then(() => fromVideo(url, signal)) : fromImage(url);
    if (isVideo) lastVideo = making.catch(() => {});
    kept.set(url, (still = await making));
    for (const oldest of [...kept.keys()].slice(0, -MAX_CACHED)) kept.delete(oldest);
  }
  return still;
}

function shrunk(source: ImageBitmapSource) {
  return createImageBitmap(source, { resizeWidth: WIDTH, resizeQuality: "medium" });
}

async function fromImage(url: string) {
  return shrunk(await (await fetchWhole(new Request(url))).blob());
}

async function fromVideo(url: string, signal: AbortSignal) {
  signal.throwIfAborted();
  const video = Object.assign(document.createElement("video"), { preload: "metadata", src: url });
  try {
    await new Promise((resolve, reject) => {
      video.onloadedmetadata = () => (video.currentTime = Math.min(video.duration / 3, 10));
      video.onseeked = resolve;
      video.onerror = reject;
      setTimeout(reject, TIMEOUT_MS);
    });
    return await shrunk(video);
  } finally {
    video.removeAttribute("src");
    video.load();
  }
}
