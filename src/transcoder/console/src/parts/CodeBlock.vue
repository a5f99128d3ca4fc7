<script setup lang="ts">
import CopyButton from "./CopyButton.vue";

defineProps<{ text: string; label: string }>();
</script>

<template>
  <div class="code">
    <pre tabindex="0" role="group" :aria-label="label">{{ text }}</pre>
    <CopyButton :text="text" :label="label" />
  </div>
</template>

<style scoped>
.code {
  display: flex;
  align-items: start;
  border: 1px solid var(--line);
  border-radius: 8px;
  background: var(--sunken);
}

pre {
  flex: 1;
  max-height: 18rem;
  padding: 0.7rem 0 0.7rem 0.85rem;
  overflow: auto;
  white-space: pre-wrap;
}

.copy {
  margin: 0.2rem;
}
</style>
