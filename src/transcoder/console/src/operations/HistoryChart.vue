<script setup lang="ts">
import { computed, ref } from "vue";
import type { Stats } from "../api/types";
import { duration, moment, number } from "../format";
import ColumnChart from "../parts/ColumnChart.vue";
import type { Tone } from "../parts/tone";

type Step = Stats["history"]["steps"][number];

const props = defineProps<{
  title: string;
  unit: string;
  history: Stats["history"];
  series: { field: Exclude<keyof Step, "startsAt">; tone: Tone }[];
  isLevel?: boolean;
}>();

const pointed = ref<number>();
const steps = computed(() => props.history.steps);
const span = computed(() => steps.value.length * props.history.stepSeconds);
const step = computed(() => steps.value[pointed.value ?? -1]);

/** A round number whose half is whole too. */
const top = computed(() => {
  const totals = steps.value.map((step) => sum(props.series.map(({ field }) => step[field])));
  const highest = Math.max(2, ...totals);
  const unit = 10 ** Math.floor(Math.log10(highest));
  return unit * ([1, 2, 4, 6, 8].find((times) => times * unit >= highest) ?? 10);
});

const columns = computed(() =>
  steps.value.map((step) =>
    props.series.map(({ field, tone }) => ({ tone, share: step[field] / top.value })),
  ),
);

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
    <ColumnChart
      v-model="pointed"
      :label="`${title} over time`"
      :columns="columns"
      :scale="[top, top / 2, 0].map((mark) => number(mark))"
      :ends="[`${duration(span)} ago`, 'now']"
      :reading="`${when}: ${readings.map(({ text }) => text).join(', ')}`"
      :is-level="isLevel"
    />
  </section>
</template>

<style scoped>
h3 {
  font-size: 0.9375rem;
}
</style>
