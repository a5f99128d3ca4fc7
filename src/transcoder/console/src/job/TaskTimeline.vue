<script setup lang="ts">
import { computed, nextTick, ref, useTemplateRef } from "vue";
import type { Attempt } from "../api/types";
import { now } from "../clock";
import { count, dotted, duration, moment } from "../format";
import LoadingState from "../parts/LoadingState.vue";
import type { Tone } from "../parts/tone";
import AttemptTrace from "./AttemptTrace.vue";
import { layOut, type Bar } from "./timeline";

const OUTCOMES: Record<NonNullable<Attempt["outcome"]> | "running", { name: string; tone: Tone }> =
  {
    running: { name: "Running", tone: "accent" },
    succeeded: { name: "Succeeded", tone: "good" },
    failed: { name: "Failed", tone: "bad" },
    lost: { name: "Worker lost", tone: "warn" },
    handed_back: { name: "Handed back", tone: "plain" },
    cancelled: { name: "Cancelled", tone: "plain" },
  };

const props = defineProps<{ attempts?: Attempt[]; error?: Error }>();
defineEmits<{ retry: [] }>();
const chart = useTemplateRef("chart");
const chosenId = ref<string>();

const timeline = computed(() => {
  const attempts = props.attempts ?? [];
  return layOut(attempts, attempts.some((attempt) => !attempt.finishedAt) ? now.value : 0);
});
const bars = computed(() => timeline.value.bars);
const chosen = computed(() => bars.value.find((bar) => bar.attempt.id === chosenId.value));
const outcomeOf = (bar: Bar) => OUTCOMES[bar.attempt.outcome ?? "running"];
const legend = computed(() => new Set(bars.value.map(outcomeOf)));
const retries = computed(() => bars.value.filter((bar) => bar.try > 1).length);

const placed = ({ left, width }: { left: number; width: number }) => ({
  left: `${100 * left}%`,
  width: `${100 * width}%`,
});

function describe(bar: Bar) {
  const { kind, seq, stage } = bar.attempt.task;
  const task = stage === 1 ? `${kind} ${seq}` : kind;
  return dotted(
    task,
    kind === "segment" && "on demand",
    bar.try > 1 && `try ${bar.try}`,
    outcomeOf(bar).name,
    duration(bar.seconds),
  );
}

/** The bars are one stop for the Tab key, since there can be thousands. */
async function move(by: number) {
  const next = bars.value[Math.max(0, bars.value.indexOf(chosen.value as Bar)) + by];
  chosenId.value = next?.attempt.id ?? chosenId.value;
  await nextTick();
  chart.value?.querySelector<HTMLElement>("[tabindex='0']")?.focus();
}
</script>

<template>
  <section class="card panel">
    <div class="spread">
      <h2>Timeline</h2>
      <ul class="legend">
        <li v-for="{ name, tone } in legend" :key="name" :data-tone="tone">{{ name }}</li>
      </ul>
    </div>
    <LoadingState v-if="!attempts" what="the attempts" :error="error" @retry="$emit('retry')" />
    <template v-else>
      <div
        ref="chart"
        class="tight"
        @keydown.left.prevent="move(-1)"
        @keydown.right.prevent="move(1)"
      >
        <div
          v-for="worker in timeline.workers"
          :key="worker.id"
          role="group"
          :aria-label="worker.id"
        >
          <p class="muted small clipped">{{ worker.id }}</p>
          <div class="lanes" :style="{ '--lanes': worker.lanes }">
            <span
              v-for="pause in timeline.pauses"
              :key="pause.left"
              class="pause"
              :style="placed(pause)"
              :title="`Nothing ran for ${duration(pause.seconds)}`"
            />
            <button
              v-for="bar in worker.bars"
              :key="bar.attempt.id"
              :data-tone="outcomeOf(bar).tone"
              :style="{ ...placed(bar), '--lane': bar.lane, zIndex: bar.width < 0.005 ? 1 : 0 }"
              :title="describe(bar)"
              :aria-label="describe(bar)"
              :aria-pressed="bar === chosen"
              :tabindex="bar === (chosen ?? bars[0]) ? 0 : -1"
              @click="chosenId = bar === chosen ? undefined : bar.attempt.id"
            >
              <span>{{ bar.attempt.task.kind }}{{ bar.try > 1 ? ` · try ${bar.try}` : "" }}</span>
            </button>
          </div>
        </div>
      </div>
      <p class="spread muted small figures">
        <span>
          {{ count(bars.length - retries, "task") }}, {{ count(retries, "retry", "retries") }}.
          Choose one to see its command.
        </span>
        <span>{{ duration(timeline.seconds) }} in all</span>
      </p>
      <div v-if="chosen" class="tight chosen">
        <p class="spread">
          <strong>{{ describe(chosen) }}</strong>
          <span class="muted small">{{ moment(chosen.attempt.startedAt) }}</span>
        </p>
        <p v-if="chosen.attempt.failureReason">
          {{ chosen.attempt.failureReason }} <code>{{ chosen.attempt.failureCode }}</code>
        </p>
        <AttemptTrace :attempt="chosen.attempt" is-open />
      </div>
    </template>
  </section>
</template>

<style scoped>
.lanes {
  --pitch: 1.75rem;

  position: relative;
  height: calc(var(--lanes) * var(--pitch));
  margin-top: 0.25rem;
  border-radius: 6px;
  background: var(--sunken);

  > * {
    position: absolute;
  }
}

.pause {
  height: 100%;
  background: repeating-linear-gradient(-45deg, var(--line-strong) 0 1px, transparent 1px 6px);
}

button {
  top: calc(var(--lane) * var(--pitch) + 2px);
  container-type: inline-size;
  min-width: 3px;
  height: calc(var(--pitch) - 4px);
  padding: 0;
  border: 0;
  border-radius: 4px;
  background: color-mix(in srgb, var(--fill) 32%, var(--surface));
  box-shadow: inset 0 0 0 1px var(--fill);
  font-size: 0.75rem;
  text-align: start;

  &[aria-pressed="true"] {
    box-shadow: inset 0 0 0 2px var(--text);
  }

  span {
    display: none;
    overflow: hidden;
    padding-inline: 0.4rem;
    text-overflow: ellipsis;
    white-space: nowrap;

    @container (width > 3rem) {
      display: block;
    }
  }
}

.chosen {
  padding-top: 0.875rem;
  border-top: 1px solid var(--line);
}
</style>
