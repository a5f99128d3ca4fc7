<script setup lang="ts">
import { Plus, X } from "@lucide/vue";
import { exactTimecode } from "../format";
import type { Marks } from "./edits";

const props = defineProps<{ position: () => number }>();
const ranges = defineModel<Marks[]>({ required: true });

const ENDS = [
  { key: "start", label: "In", empty: "The start" },
  { key: "end", label: "Out", empty: "The end" },
] as const;

function mark(range: Marks, key: keyof Marks) {
  range[key] = exactTimecode(props.position());
}

/** I and O mark the last range. I begins another once that has its out point. */
function onKey({ key, ctrlKey, metaKey, altKey }: KeyboardEvent) {
  const last = ranges.value.at(-1);
  if (!last || ctrlKey || metaKey || altKey) return;
  if (key.toLowerCase() === "o") mark(last, "end");
  else if (key.toLowerCase() !== "i") return;
  else if (last.end) add();
  else mark(last, "start");
}

function add() {
  ranges.value = [...ranges.value, { start: exactTimecode(props.position()), end: "" }];
}

defineExpose({ onKey });
</script>

<template>
  <section class="card panel">
    <h2>Ranges to keep</h2>
    <p class="muted">
      They play in this order. In the player, I and O mark in and out, and the comma and the full
      stop step by a frame.
    </p>
    <ol class="rows">
      <li v-for="(range, at) in ranges" :key="at" class="line">
        <div v-for="{ key, label, empty } in ENDS" :key="key" class="end">
          <input
            v-model="range[key]"
            class="field figures"
            :aria-label="`${label} point of range ${at + 1}`"
            :placeholder="empty"
          />
          <button type="button" class="button" @click="mark(range, key)">
            Mark {{ label.toLowerCase() }}
          </button>
        </div>
        <button
          v-if="ranges.length > 1"
          type="button"
          class="button quiet icon"
          :aria-label="`Remove range ${at + 1}`"
          @click="ranges = ranges.toSpliced(at, 1)"
        >
          <X />
        </button>
      </li>
    </ol>
    <p>
      <button type="button" class="button" @click="add"><Plus />Add a range</button>
    </p>
  </section>
</template>

<style scoped>
.end {
  display: flex;
  flex: 1 1 13rem;
  gap: 0.375rem;

  input {
    flex: 1;
  }
}
</style>
