<script setup lang="ts">
import { computed } from "vue";
import type { Job } from "../api/types";
import { now } from "../clock";
import { activityOf, waitReason } from "../jobs/wording";
import ProgressBar from "../parts/ProgressBar.vue";

const props = defineProps<{ job: Job }>();

const advice = computed(() => {
  const { waitingFor, playable, payload } = props.job;
  const early = payload.preset === "stream" && !playable;
  return (
    (waitingFor && waitReason(waitingFor).advice) ||
    (early && "It will play here as soon as its source has been read.")
  );
});
</script>

<template>
  <section class="card panel" aria-label="Progress">
    <div class="figures">
      <strong>{{ activityOf(job, now) }}</strong>
      <span>{{ Math.floor(job.progress) }}%</span>
    </div>
    <ProgressBar :percent="job.progress" label="Progress" :is-resting="!!job.waitingFor" />
    <p v-if="advice" class="muted">{{ advice }}</p>
    <slot />
  </section>
</template>

<style scoped>
div.figures {
  display: flex;
  justify-content: space-between;
  gap: 1rem;
}

span {
  flex: none;
}

section {
  gap: 0.5rem;
  padding-block: 0.875rem 1rem;
}
</style>
