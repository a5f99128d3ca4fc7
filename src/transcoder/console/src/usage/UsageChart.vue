<script setup lang="ts">
import { computed, ref } from "vue";
import type { Usage } from "../api/types";
import ColumnChart from "../parts/ColumnChart.vue";
import { MEASURES, type Measure } from "./measures";

const props = defineProps<{ measure: Measure; days: string[]; items: Usage[] }>();
const pointed = ref<number>();

const values = computed(() => {
  const byDay = new Map<string | null, number>();
  for (const item of props.items)
    byDay.set(item.day, (byDay.get(item.day) ?? 0) + item[props.measure]);
  return props.days.map((day) => byDay.get(day) ?? 0);
});
const last = computed(() => props.days.length - 1);
const top = computed(() => Math.max(...values.value));
const shown = computed(() => Math.min(last.value, pointed.value ?? last.value));
const show = (value = 0) => MEASURES[props.measure].show(value);
const reading = computed(() => `${props.days[shown.value]}: ${show(values.value[shown.value])}`);
const columns = computed(() =>
  values.value.map((value) => [{ tone: "accent" as const, share: value && value / top.value }]),
);
</script>

<template>
  <section class="card panel">
    <div class="spread">
      <h2>{{ MEASURES[measure].name }} by day</h2>
      <span class="muted small figures">{{ reading }}</span>
    </div>
    <ColumnChart
      v-model="pointed"
      :label="`${MEASURES[measure].name} by day`"
      :columns="columns"
      :scale="[top ? show(top) : '', '0']"
      :ends="[days[0] ?? '', 'today, in UTC']"
      :reading="reading"
    />
  </section>
</template>

<style scoped>
section {
  --plot-height: 11rem;
}
</style>
