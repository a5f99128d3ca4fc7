<script setup lang="ts">
import { computed, ref } from "vue";
import type { Stats } from "../api/types";
import { duration, moment, number } from "../format";
import type { Tone } from "../parts/tone";

type Step = Stats["history"]["steps"][number];

const props = defineProps<{
  title: string;
  unit: string;
  history: Stats["history"];
  series: { field: Exclude<keyof Step, "startsAt">; tone: Tone }[];
  /** A level, such as a depth, and not a count of events: its columns touch. */
  isLevel?: boolean;
}>();

const pointed = ref<number>();
const steps = computed(() => props.history.steps);
const last = computed(() => steps.value.length - 1);
const span = computed(() => steps.value.length * props.history.stepSeconds);
const step = computed(() => steps.value[pointed.value ?? -1]);

/** A round number whose half is whole too. */
const top = computed(() => {
  const totals = steps.value.map((step) => sum(props.series.map(({ field }) => step[field])));
  const highest = Math.max(2, ...totals);
  const unit = 10 ** Math.floor(Math.log10(highest));
  return unit * ([1, 2, 4, 6, 8].find((times) => times * unit >= highest) ?? 10);
});

const readings = computed(() =>
  props.series.map(({ field, tone }) => {
    const values = steps.value.map((step) => step[field]);
    const overall = props.isLevel ? (values.at(-1) ?? 0) : sum(values);
    return { tone, text: `${number(step.value?.[field] ?? overall)} ${field}` };
  }),
);
const when = computed(() => (step.value ? moment(step.value.startsAt) : props.unit));

function sum(values: number[]) {
  return values.reduce((total, value) => total + value, 0);
}

function move(by: number) {
  pointed.value = Math.min(last.value, Math.max(0, (pointed.value ?? last.value) + by));
}
</script>

<template>
  <section class="card panel">
    <div>
      <div class="spread">
        <h3>{{ title }}</h3>
        <span class="muted small figures">{{ when }}</span>
      </div>
      <ul class="legend figures">
        <li v-for="{ tone, text } in readings" :key="tone" :data-tone="tone">{{ text }}</li>
      </ul>
    </div>
    <div class="chart muted figures">
      <div class="scale" aria-hidden="true">
        <span v-for="share in [1, 0.5, 0]" :key="share">{{ number(top * share) }}</span>
      </div>
      <div
        class="plot"
        :class="{ level: isLevel }"
        role="slider"
        tabindex="0"
        :aria-label="`${title} over time`"
        :aria-valuemax="last"
        :aria-valuenow="pointed ?? last"
        :aria-valuetext="`${when}: ${readings.map(({ text }) => text).join(', ')}`"
        @keydown.left.prevent="move(-1)"
        @keydown.right.prevent="move(1)"
        @pointerleave="pointed = undefined"
        @blur="pointed = undefined"
      >
        <div
          v-for="(column, index) in steps"
          :key="index"
          class="column"
          :class="{ pointed: index === pointed }"
          @pointerenter="pointed = index"
        >
          <template v-for="{ field, tone } in series" :key="field">
            <i
              v-if="column[field]"
              :data-tone="tone"
              :style="{ height: `${(100 * column[field]) / top}%` }"
            />
          </template>
        </div>
      </div>
      <div class="spread times" aria-hidden="true">
        <span>{{ duration(span) }} ago</span>
        <span>now</span>
      </div>
    </div>
  </section>
</template>

<style scoped>
h3 {
  font-size: 0.9375rem;
}

.chart {
  display: grid;
  grid-template: 8rem auto / auto 1fr;
  gap: 0.35rem 0.5rem;
  margin-top: 0.25rem;
  font-size: 0.75rem;
}

.scale {
  display: grid;
  align-content: space-between;
  justify-items: end;
  line-height: 0;
  white-space: nowrap;
}

.plot {
  display: flex;
  border-bottom: 1px solid var(--line-strong);
  background: linear-gradient(var(--line) 1px, transparent 0) top / 100% 50%;
}

.column {
  display: flex;
  flex: 1;
  flex-direction: column-reverse;

  &.pointed {
    background: #8883;
  }
}

i {
  min-height: 1px;
  margin-inline: 12%;
  background: var(--fill);

  .level & {
    margin: 0;
    background: color-mix(in srgb, var(--fill) 35%, var(--surface));
    box-shadow: inset 0 2px var(--fill);
  }
}

.times {
  grid-column: 2;
}
</style>
