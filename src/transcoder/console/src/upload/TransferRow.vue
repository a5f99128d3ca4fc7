<script setup lang="ts">
import { FolderOpen, Pause, Play, RotateCcw, X } from "@lucide/vue";
import { computed } from "vue";
import { now } from "../clock";
import { bytes, dotted, roughly } from "../format";
import ProgressBar from "../parts/ProgressBar.vue";
import { choiceFor, labelOf } from "./choice";
import { NO_UPLOAD, type Intent, type State } from "./intents";
import type { Transfer } from "./transfer";
import { discard, isElsewhere, pause, resume, transfers } from "./uploads";

const QUIET_MS = 5000;
const ELSEWHERE: Partial<Record<State, string>> = {
  waiting: "Waiting",
  paused: "Paused",
  failed: "Stopped",
};

const { intent } = defineProps<{ intent: Intent }>();
const emit = defineEmits<{ choose: [] }>();

const status = computed(() => transfers.get(intent.id)?.status);
const state = computed(() => {
  if (status.value) return intent.state;
  return isElsewhere(intent) ? "elsewhere" : "interrupted";
});
const sent = computed(() => (state.value === "sending" && status.value?.bytes) || intent.sent);
const isBad = computed(() => state.value === "failed" || Boolean(intent.problem));

const note = computed(() => {
  const amount = `${bytes(sent.value)} of ${bytes(intent.size)}`;
  if (status.value) return noteHere(status.value, amount);
  if (state.value === "elsewhere")
    return dotted(`${ELSEWHERE[intent.state] ?? "Running"} in another tab`, amount);
  const advice = intent.sent ? "Give the file again, and it goes on." : "Give the file again.";
  return intent.problem ? `${intent.problem} ${advice}` : dotted("Interrupted", amount, advice);
});

function noteHere(here: Transfer["status"], amount: string) {
  const { bytesPerSecond: speed, remark, problem } = here;
  const pace =
    now.value - here.movedAt > QUIET_MS
      ? "Nothing is getting through"
      : speed && `${bytes(speed)}/s · ${roughly((intent.size - sent.value) / speed)} left`;
  return {
    waiting: dotted("Waiting", amount),
    checking: dotted("Checking that it is the same file", `${bytes(here.bytes)} read`),
    sending: dotted(remark, amount, pace),
    reconnecting: dotted(`${problem} It will resume by itself`, amount),
    paused: dotted("Paused", amount),
    submitting: "Uploaded. Starting the job…",
    failed: problem,
  }[intent.state];
}

const action = computed(() => {
  const { id } = intent;
  const again = (name: string, changes = {}) => ({
    name,
    icon: RotateCcw,
    run: () => resume(id, changes),
  });
  if (state.value === "interrupted")
    return { name: "Choose the file", icon: FolderOpen, run: () => emit("choose") };
  if (state.value === "paused") return { name: "Resume", icon: Play, run: () => resume(id) };
  if (state.value !== "failed") return { name: "Pause", icon: Pause, run: () => pause(id) };
  if (status.value?.remedy === "restart") return again("Start over", NO_UPLOAD);
  if (status.value?.remedy === "retry") return again("Try again");
  const choice = choiceFor(intent.name); // The job was refused, and the bytes can serve another.
  return again(`Try with ${labelOf(choice)}`, { choice });
});
</script>

<template>
  <li>
    <div class="words">
      <p class="name">
        <strong class="clipped"
          ><bdi>{{ intent.name }}</bdi></strong
        >
        <span class="tag clipped" data-tone="plain">{{ labelOf(intent.choice) }}</span>
      </p>
      <ProgressBar
        :percent="(100 * sent) / intent.size"
        label="Uploaded"
        :is-resting="state !== 'sending' && state !== 'submitting'"
      />
      <p class="note small figures" :data-tone="isBad ? 'bad' : 'plain'">{{ note }}</p>
    </div>
    <div v-if="state !== 'elsewhere'" class="line actions">
      <button class="button" :disabled="state === 'submitting'" @click="action.run">
        <component :is="action.icon" />{{ action.name }}
      </button>
      <button
        class="button quiet icon"
        :aria-label="state === 'interrupted' ? 'Discard' : 'Cancel the upload'"
        :disabled="state === 'submitting'"
        @click="discard(intent.id)"
      >
        <X />
      </button>
    </div>
  </li>
</template>

<style scoped>
li {
  display: flex;
  flex-wrap: wrap;
  align-items: center;
  gap: 0.5rem 1rem;
}

.words {
  display: grid;
  flex: 1 1 16rem;
  grid-template-columns: minmax(0, 1fr);
  min-width: 0;
  gap: 0.35rem;
}

.name {
  display: flex;
  align-items: center;
  gap: 0.5rem;
}

.tag {
  flex: none;
  max-width: 50%;
}

/* The bars end in line, whatever the buttons say. */
@media (width >= 52rem) {
  .actions {
    justify-content: end;
    min-width: 13rem;
  }
}

.note {
  color: var(--ink);
}
</style>
