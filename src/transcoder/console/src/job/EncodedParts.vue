<!-- Which parts of each track of a running job's stream are encoded. -->
<script setup lang="ts">
import { computed, watch } from "vue";
import { api, ofJob, unwrap } from "../api/client";
import { useReading } from "../api/reading";
import type { Job } from "../api/types";
import { timecode } from "../format";

const props = defineProps<{ job: Job; time: number }>();
const { data, soon } = useReading(
  () => unwrap(api.GET("/api/jobs/{id}/tracks", ofJob(props.job.id))),
  { every: 5 },
);
watch(() => props.job.updatedAt, soon);

const percent = (share: number) => `${100 * Math.min(1, share)}%`;

const tracks = computed(() =>
  (data.value?.items ?? []).map(({ name, seconds, encoded }) => {
    const ranges = encoded as [number, number][];
    const times = ranges.map((range) => range.map(timecode).join(" to "));
    return {
      name,
      seconds,
      label: `${name}: ${times.join(", ") || "nothing"} of ${timecode(seconds)}`,
      bars: ranges.map(([start, end]) => ({
        left: percent(start / seconds),
        width: percent((end - start) / seconds),
      })),
    };
  }),
);
</script>

<template>
  <div v-if="tracks.length" class="parts small" role="group" aria-label="Encoded parts">
    <template v-for="{ name, seconds, label, bars } in tracks" :key="name">
      <span class="muted clipped" aria-hidden="true">{{ name }}</span>
      <div class="track" role="img" :aria-label="label" :title="label" data-tone="good">
        <span v-for="bar in bars" :key="bar.left" :style="bar" />
        <span class="position" :style="{ left: percent(time / seconds) }" />
      </div>
    </template>
    <p class="muted">Seek anywhere: what you watch is encoded first.</p>
  </div>
</template>

<style scoped>
.parts {
  display: grid;
  grid-template-columns: fit-content(6rem) 1fr;
  align-items: center;
  gap: 0.2rem 0.6rem;
  margin-top: 0.4rem;

  p {
    grid-column: 1 / -1;
    margin-top: 0.3rem;
  }
}

.track {
  position: relative;
  height: 8px;
  background: var(--line);

  span {
    position: absolute;
    min-width: 2px;
    height: 100%;
    background: var(--fill);
  }

  .position {
    top: -3px;
    height: 14px;
    background: var(--text);
    translate: -1px;
  }
}
</style>
