<!-- Stacked columns with a scale. The pointer or the arrow keys choose one for the parent to read out. -->
<script setup lang="ts">
import type { Tone } from "./tone";

const props = defineProps<{
  label: string;
  /** Each column's parts, from the bottom, with their share of the full height. */
  columns: { tone: Tone; share: number }[][];
  /** From the top down. */
  scale: string[];
  ends: [first: string, last: string];
  reading: string;
  /** A level, such as a depth, and not a count of events: its columns touch. */
  isLevel?: boolean;
}>();
const pointed = defineModel<number>();

function move(by: number) {
  const last = props.columns.length - 1;
  pointed.value = Math.min(last, Math.max(0, (pointed.value ?? last) + by));
}
</script>

<template>
  <div class="chart muted figures">
    <div class="scale" aria-hidden="true">
      <span v-for="(mark, index) in scale" :key="index">{{ mark }}</span>
    </div>
    <div
      class="plot"
      :class="{ level: isLevel }"
      :style="{ backgroundSize: `100% ${100 / (scale.length - 1)}%` }"
      role="slider"
      tabindex="0"
      :aria-label="label"
      :aria-valuemax="columns.length - 1"
      :aria-valuenow="pointed ?? columns.length - 1"
      :aria-valuetext="reading"
      @keydown.left.prevent="move(-1)"
      @keydown.right.prevent="move(1)"
      @pointerleave="pointed = undefined"
      @blur="pointed = undefined"
    >
      <div
        v-for="(parts, index) in columns"
        :key="index"
        class="column"
        :class="{ pointed: index === pointed }"
        @pointerenter="pointed = index"
      >
        <template v-for="{ tone, share } in parts" :key="tone">
          <i v-if="share" :data-tone="tone" :style="{ height: `${100 * share}%` }" />
        </template>
      </div>
    </div>
    <div class="spread ends" aria-hidden="true">
      <span v-for="end in ends" :key="end">{{ end }}</span>
    </div>
  </div>
</template>

<style scoped>
.chart {
  display: grid;
  grid-template: var(--plot-height, 8rem) auto / auto 1fr;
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
  background-image: linear-gradient(var(--line) 1px, transparent 0);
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

.ends {
  grid-column: 2;
}
</style>
