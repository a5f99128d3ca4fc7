<script setup lang="ts">
import { TriangleAlert, WandSparkles } from "@lucide/vue";
import { computed } from "vue";
import { resultOf, textOf } from "../api/results";
import type { Job } from "../api/types";
import { bytes, dotted, duration } from "../format";
import DescriptionList from "../parts/DescriptionList.vue";
import { videoLine, audioLine } from "./tracks";

const props = defineProps<{ job: Job }>();
const result = computed(() => resultOf(props.job));

const details = computed(() => {
  const {
    container,
    format,
    video,
    audio,
    durationSeconds,
    bytes: size,
  } = result.value.source ?? {};
  const { languages, languagesDetected } = result.value;
  const named = Array.isArray(languages) ? languages.join(", ") : "";
  return {
    File: props.job.filename,
    Format: container ?? format,
    Size: size && bytes(size),
    Length: durationSeconds && duration(durationSeconds),
    Pages: props.job.totalPages,
    Blocks: props.job.totalBlocks,
    Languages: named && (languagesDetected ? `${named} (detected)` : named),
    Video:
      video?.codec &&
      dotted(videoLine(video), video.variableFrameRate && "variable rate", video.pixelFormat),
    Audio: audio?.codec && audioLine(audio),
  };
});

const remarks = computed(() => {
  const { warnings = [], corrections = [] } = result.value;
  return [
    { title: "Warnings", tone: "warn", icon: TriangleAlert, lines: [warnings].flat().map(textOf) },
    {
      title: "Corrections",
      tone: "accent",
      icon: WandSparkles,
      lines: [corrections].flat().map(textOf),
    },
  ].filter(({ lines }) => lines.length);
});
</script>

<template>
  <section v-if="job.filename || result.source || remarks.length" class="card panel">
    <h2>Source</h2>
    <DescriptionList :details="details" />
    <div v-for="{ title, tone, icon, lines } in remarks" :key="title" class="tight remarks">
      <h3>{{ title }}</h3>
      <ul :data-tone="tone">
        <li v-for="line in lines" :key="line"><component :is="icon" />{{ line }}</li>
      </ul>
    </div>
  </section>
</template>

<style scoped>
.remarks {
  gap: 0.25rem;
  padding-top: 0.875rem;
  border-top: 1px solid var(--line);
}

li {
  display: flex;
  gap: 0.5rem;
  padding-block: 0.2rem;

  .lucide {
    margin-top: 0.17em;
    color: var(--ink);
  }
}
</style>
