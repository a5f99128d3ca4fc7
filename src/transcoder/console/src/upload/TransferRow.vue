<script setup lang="ts">
import { Pause, Play, RotateCcw, X } from "@lucide/vue";
import { computed } from "vue";
import { bytes, dotted, roughly } from "../format";
import ProgressBar from "../parts/ProgressBar.vue";
import type { Transfer } from "./transfer";
import { addFiles, remove } from "./uploads";

const { transfer } = defineProps<{ transfer: Transfer }>();
const state = computed(() => transfer.status.state);

const note = computed(() => {
  const { sent, bytesPerSecond: speed, isResumed, problem } = transfer.status;
  const amount = `${bytes(sent)} of ${bytes(transfer.file.size)}`;
  return {
    waiting: dotted("Waiting", amount),
    sending: dotted(
      isResumed && "Resumed",
      amount,
      speed && `${bytes(speed)}/s`,
      speed && `${roughly((transfer.file.size - sent) / speed)} left`,
    ),
    reconnecting: dotted("Connection lost. It will resume by itself", amount),
    paused: dotted("Paused", amount),
    submitting: "Uploaded. Starting the job…",
    failed: problem,
  }[state.value];
});

const action = computed(() => {
  if (state.value === "failed") return { name: "Try again", icon: RotateCcw, run: resume };
  if (state.value === "paused") return { name: "Resume", icon: Play, run: resume };
  return { name: "Pause", icon: Pause, run: transfer.pause };
});

function resume() {
  addFiles([transfer.file]);
}

function cancel() {
  transfer.discard();
  remove(transfer);
}
</script>

<template>
  <li>
    <div class="words">
      <strong class="clipped"
        ><bdi>{{ transfer.file.name }}</bdi></strong
      >
      <ProgressBar
        :percent="(100 * transfer.status.sent) / transfer.file.size"
        label="Uploaded"
        :is-resting="state !== 'sending' && state !== 'submitting'"
      />
      <p class="small figures" :data-tone="state === 'failed' ? 'bad' : 'plain'">{{ note }}</p>
    </div>
    <button class="button" :disabled="state === 'submitting'" @click="action.run">
      <component :is="action.icon" />{{ action.name }}
    </button>
    <button
      class="button quiet icon"
      aria-label="Cancel the upload"
      :disabled="state === 'submitting'"
      @click="cancel"
    >
      <X />
    </button>
  </li>
</template>

<style scoped>
li {
  display: flex;
  align-items: center;
  gap: 0.5rem;
}

.words {
  display: grid;
  flex: 1;
  gap: 0.35rem;
  margin-right: 0.5rem;
}

p {
  color: var(--ink);
}
</style>
