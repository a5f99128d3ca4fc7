<script setup lang="ts">
import { computed } from "vue";
import type { Job } from "../api/types";
import { now } from "../clock";
import WaitAdvice from "../jobs/WaitAdvice.vue";
import { activityOf } from "../jobs/wording";
import ProgressBar from "../parts/ProgressBar.vue";

const props = defineProps<{ job: Job }>();

const willPlay = computed(() => props.job.payload.preset === "stream" && !props.job.playable);
</script>

<template>
  <section class="card panel" aria-label="Progress">
    <div class="figures">
      <strong>{{ activityOf(job, now) }}</strong>
      <span>{{ Math.floor(job.progress) }}%</span>
    </div>
    <ProgressBar :percent="job.progress" label="Progress" :is-resting="!!job.waitingFor" />
    <WaitAdvice v-if="job.waitingFor && job.waitingFor !== 'turn'" :waiting-for="job.waitingFor" />
    <p v-else-if="willPlay" class="muted">It will play here as soon as its source has been read.</p>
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
