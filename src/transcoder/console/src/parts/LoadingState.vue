<!-- A placeholder for data that is loading, or failed to load. -->
<script setup lang="ts">
import { CloudOff } from "@lucide/vue";
import EmptyState from "./EmptyState.vue";

defineProps<{ what: string; error?: Error }>();
defineEmits<{ retry: [] }>();
</script>

<template>
  <EmptyState v-if="error" :icon="CloudOff" :title="`Could not load ${what}`" role="alert">
    {{ error.message }}
    <template #action><button class="button" @click="$emit('retry')">Try again</button></template>
  </EmptyState>
  <p v-else class="loading muted" role="status" data-loading>Loading {{ what }}…</p>
</template>

<style scoped>
.loading {
  padding: 3rem 1rem;
  text-align: center;
  animation: appear 0s 0.3s backwards; /* A quick reply shows no flash of words. */
}

@keyframes appear {
  from {
    opacity: 0;
  }
}
</style>
