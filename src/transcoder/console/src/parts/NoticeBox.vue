<script setup lang="ts">
import { CircleAlert, Info, TriangleAlert } from "@lucide/vue";
import type { Tone } from "./tone";

defineProps<{ tone: Tone; title?: string }>();
</script>

<template>
  <div class="notice" :data-tone="tone">
    <component :is="tone === 'bad' ? CircleAlert : tone === 'warn' ? TriangleAlert : Info" />
    <div class="words">
      <strong v-if="title">{{ title }}</strong>
      <slot />
    </div>
    <slot name="action" />
  </div>
</template>

<style scoped>
.notice {
  display: flex;
  align-items: start;
  gap: 0.7rem;
  padding: 0.8rem 1rem;
  border: 1px solid color-mix(in srgb, var(--ink) 25%, transparent);
  border-radius: var(--radius);
  background: var(--wash);

  > .lucide {
    margin-top: 0.17em;
    color: var(--ink);
  }
}

.words {
  flex: 1;

  > strong {
    display: block;
  }
}
</style>
