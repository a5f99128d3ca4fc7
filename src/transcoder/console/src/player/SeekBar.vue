<script setup lang="ts">
import { computed, ref, shallowRef, watchEffect } from "vue";
import { timecode } from "../format";
import { loadStoryboard, type Thumbnail } from "./storyboard";

const props = defineProps<{ time: number; length: number; loaded: number; storyboard?: string }>();
const emit = defineEmits<{ seek: [seconds: number] }>();

const STEPS: Record<string, number> = { ArrowLeft: -5, ArrowRight: 5, PageDown: -30, PageUp: 30 };

const thumbnails = shallowRef<Thumbnail[]>([]);
const pointer = ref<number>(); // From 0 to 1.
const pointedTime = computed(() => (pointer.value ?? 0) * props.length);
const thumbnail = computed(() => thumbnails.value.findLast((t) => t.start <= pointedTime.value));
const share = (seconds: number) => `${props.length ? (100 * seconds) / props.length : 0}%`;

watchEffect(async () => {
  thumbnails.value = props.storyboard ? await loadStoryboard(props.storyboard).catch(() => []) : [];
});

function point(event: PointerEvent) {
  const { left, width } = (event.currentTarget as HTMLElement).getBoundingClientRect();
  pointer.value = Math.min(1, Math.max(0, (event.clientX - left) / width));
}

function step(event: KeyboardEvent) {
  const seconds = STEPS[event.key];
  if (!seconds) return;
  event.preventDefault();
  emit("seek", props.time + seconds);
}
</script>

<template>
  <div class="seek" @pointermove="point" @pointerleave="pointer = undefined">
    <input
      type="range"
      aria-label="Position"
      :aria-valuetext="`${timecode(time)} of ${timecode(length)}`"
      step="any"
      :max="length"
      :value="time"
      :style="{ '--played': share(time), '--loaded': share(loaded) }"
      @input="emit('seek', ($event.target as HTMLInputElement).valueAsNumber)"
      @keydown="step"
    />
    <div
      v-if="pointer !== undefined"
      class="glimpse"
      :style="{ '--at': share(pointedTime), '--half': `${(thumbnail?.width ?? 48) / 2}px` }"
    >
      <div
        v-if="thumbnail"
        role="img"
        aria-label="Thumbnail"
        :style="{
          width: `${thumbnail.width}px`,
          height: `${thumbnail.height}px`,
          background: `url('${thumbnail.url}') -${thumbnail.x}px -${thumbnail.y}px`,
        }"
      />
      {{ timecode(pointedTime) }}
    </div>
  </div>
</template>

<style scoped>
.seek {
  position: relative;
}

input {
  display: block;
  width: 100%;
  height: 1.5rem;
  appearance: none;
  background: linear-gradient(
      to right,
      #9fa5ff var(--played),
      #fff8 var(--played) var(--loaded),
      #fff4 var(--loaded)
    )
    center / 100% 4px no-repeat;
  cursor: pointer;
}

input::-webkit-slider-thumb {
  width: 12px;
  height: 12px;
  appearance: none;
  border-radius: 50%;
  background: #fff;
}

input::-moz-range-thumb {
  width: 12px;
  height: 12px;
  border: 0;
  background: #fff;
}

.glimpse {
  position: absolute;
  bottom: 100%;
  left: clamp(var(--half), var(--at), 100% - var(--half));
  min-width: 3rem;
  overflow: hidden;
  border-radius: 6px;
  outline: 1px solid #fff5;
  background: #000;
  font-size: 0.75rem;
  text-align: center;
  white-space: nowrap;
  translate: -50%;
  pointer-events: none;
}
</style>
