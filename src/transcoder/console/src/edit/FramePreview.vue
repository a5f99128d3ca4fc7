<!-- The player's current frame, as the new job would shape it and mark it. -->
<script setup lang="ts">
import { useTemplateRef, watchEffect } from "vue";
import { MARGIN, type Look } from "./edits";

const LONG_SIDE = 720;

const props = defineProps<{ video?: HTMLVideoElement | null; logo?: ImageBitmap; look: Look }>();
const canvas = useTemplateRef("canvas");

watchEffect((onCleanup) => {
  const listening = new AbortController();
  onCleanup(() => listening.abort());
  for (const type of ["loadeddata", "seeked", "timeupdate"]) {
    props.video?.addEventListener(type, draw, { signal: listening.signal });
  }
  draw();
});

function draw() {
  const { video, logo } = props;
  const look = { ...props.look }; // Read first, so that a change redraws even after an early return.
  const context = canvas.value?.getContext("2d");
  if (!video?.videoWidth || video.readyState < video.HAVE_CURRENT_DATA || !context) return;
  const frame = { width: video.videoWidth, height: video.videoHeight };
  const [across = 1, down = 1] = look.aspect
    ? look.aspect.split(":").map(Number)
    : [frame.width, frame.height];
  const unit = LONG_SIDE / Math.max(across, down);
  const [width, height] = [Math.round(across * unit), Math.round(down * unit)];
  Object.assign(context.canvas, { width, height });
  context.fillRect(0, 0, width, height);

  const pick = look.fit === "cover" ? Math.max : Math.min;
  const scale = pick(width / frame.width, height / frame.height);
  const [w, h] = [scale * frame.width, scale * frame.height];
  context.drawImage(video, (width - w) / 2, (height - h) / 2, w, h);
  if (logo) drawLogo(context, logo, look);
}

function drawLogo(context: CanvasRenderingContext2D, logo: ImageBitmap, look: Look) {
  const { width, height } = context.canvas;
  const margin = MARGIN * width;
  const scale = Math.min((look.width * width) / logo.width, (height - 2 * margin) / logo.height);
  const [w, h] = [scale * logo.width, scale * logo.height];
  const place = (room: number, near: string) => {
    if (look.position === "center") return room / 2;
    return look.position.includes(near) ? margin : room - margin;
  };
  context.globalAlpha = look.opacity;
  context.drawImage(logo, place(width - w, "left"), place(height - h, "top"), w, h);
}
</script>

<template>
  <div class="preview">
    <canvas ref="canvas" role="img" aria-label="A frame of the new video" />
  </div>
</template>

<style scoped>
.preview {
  display: flex;
  align-items: center;
  justify-content: center;
  height: 15rem;
  padding: 0.5rem;
  border-radius: 8px;
  background: var(--sunken);
}

canvas {
  max-width: 100%;
  max-height: 100%;
}
</style>
