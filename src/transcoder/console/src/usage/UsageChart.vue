<script setup lang="ts">
import { computed, ref } from "vue";
import type { Usage } from "../api/types";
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

function move(by: number) {
  pointed.value = Math.min(last.value, Math.max(0, shown.value + by));
}
</script>

<template>
  <section class="card panel">
    <div class="spread">
      <h2>{{ MEASURES[measure].name }} by day</h2>
      <span class="muted small figures">{{ reading }}</span>
    </div>
    <div class="chart muted figures">
      <div class="scale" aria-hidden="true">
        <span>{{ top ? show(top) : "" }}</span>
        <span>0</span>
      </div>
      <div
        class="plot"
        role="slider"
        tabindex="0"
        data-tone="accent"
        :aria-label="`${MEASURES[measure].name} by day`"
        :aria-valuemax="last"
        :aria-valuenow="shown"
        :aria-valuetext="reading"
        @keydown.left.prevent="move(-1)"
        @keydown.right.prevent="move(1)"
        @pointerleave="pointed = undefined"
        @blur="pointed = undefined"
      >
        <div
          v-for="(value, index) in values"
          :key="index"
          class="column"
          :class="{ pointed: index === pointed }"
          @pointerenter="pointed = index"
        >
          <i v-if="value" :style="{ height: `${(100 * value) / top}%` }" />
        </div>
      </div>
      <div class="spread days" aria-hidden="true">
        <span>{{ days[0] }}</span>
        <span>today, in UTC</span>
      </div>
    </div>
  </section>
</template>

<style scoped>
.chart {
  display: grid;
  grid-template: 11rem auto / auto 1fr;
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
  border-top: 1px solid var(--line);
  border-bottom: 1px solid var(--line-strong);
}

.column {
  display: grid;
  flex: 1;
  align-items: end;

  &.pointed {
    background: #8883;
  }
}

i {
  min-height: 1px;
  margin-inline: 12%;
  background: var(--fill);
}

.days {
  grid-column: 2;
}
</style>
