<script setup lang="ts">
import { Box, FileText, Film, Music, Play } from "@lucide/vue";
import { computed, ref, useTemplateRef, watch } from "vue";
import { filesOf } from "../api/files";
import { outputOf } from "../api/results";
import type { Job } from "../api/types";
import { pagesOf, pagePaths } from "../job/pages";
import { stillOf } from "./stills";

const props = defineProps<{ job: Job }>();
const canvas = useTemplateRef("canvas");
const isDrawn = ref(false);

const path = computed(() => {
  const [page] = pagesOf(props.job);
  return page ? pagePaths(page).picture : outputOf(props.job, "poster", "video")?.path;
});

const icon = computed(() => {
  const { job } = props;
  if (job.payload.preset === "audio" || outputOf(job, "audio")) return Music;
  if (job.playable) return Play;
  return job.jobType === "transcode" ? Film : job.jobType === "ocr" ? FileText : Box;
});

watch([path, canvas], ([path, canvas], _, onCleanup) => {
  isDrawn.value = false;
  if (!path || !canvas) return;
  const leaving = new AbortController();
  const observer = new IntersectionObserver((entries) => {
    if (!entries.some((entry) => entry.isIntersecting)) return;
    observer.disconnect();
    draw(canvas, path, leaving.signal).catch(() => {}); // The icon stays.
  });
  observer.observe(canvas);
  onCleanup(() => {
    observer.disconnect();
    leaving.abort();
  });
});

async function draw(canvas: HTMLCanvasElement, path: string, signal: AbortSignal) {
  const isVideo = path === outputOf(props.job, "video")?.path;
  const still = await stillOf((await filesOf(props.job.id)).folder + path, isVideo, signal);
  Object.assign(canvas, { width: still.width, height: still.height });
  canvas.getContext("2d")?.drawImage(still, 0, 0);
  isDrawn.value = !signal.aborted;
}
</script>

<template>
  <div class="poster" aria-hidden="true">
    <component :is="icon" />
    <canvas v-if="path" ref="canvas" :class="{ drawn: isDrawn, page: job.totalPages }" />
  </div>
</template>

<style scoped>
.poster {
  position: relative;
  display: grid;
  place-items: center;
  aspect-ratio: 16 / 9;
  overflow: hidden;
  border-radius: 6px;
  outline: 1px solid #8882;
  outline-offset: -1px;
  background: var(--sunken);
  color: var(--muted);
}

canvas {
  position: absolute;
  width: 100%;
  height: 100%;
  object-fit: cover;
  opacity: 0;
  transition: opacity 0.2s;

  &.drawn {
    opacity: 1;
  }

  &.page {
    object-position: top;
  }
}
</style>
