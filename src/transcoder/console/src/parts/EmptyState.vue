<script setup lang="ts">
import type { Component } from "vue";

defineProps<{ icon: Component; title: string }>();
</script>

<template>
  <div class="empty">
    <component :is="icon" />
    <strong>{{ title }}</strong>
    <p class="muted"><slot /></p>
    <slot name="action" />
  </div>
</template>

<style scoped>
.empty {
  display: grid;
  justify-items: center;
  gap: 0.25rem;
  padding: 2.25rem 1rem;
  text-align: center;

  .panel > & {
    padding-block: 0 0.5rem;
  }

  > .lucide {
    margin-bottom: 0.4rem;
    color: var(--muted);
    font-size: 1.5rem;
    stroke-width: 1.5;
  }

  > :slotted(.button) {
    margin-top: 0.75rem;
  }
}

p {
  max-width: 28rem;
  text-wrap: balance;
}
</style>
