<script setup lang="ts">
import { CircleAlert, CircleCheck, X } from "@lucide/vue";
import { toasts } from "./toasts";
</script>

<template>
  <div class="toasts tight" aria-live="polite">
    <p
      v-for="[id, { text, isError }] in toasts"
      :key="id"
      class="card"
      :data-tone="isError ? 'bad' : 'good'"
    >
      <component :is="isError ? CircleAlert : CircleCheck" />
      <span>{{ text }}</span>
      <button class="button quiet icon" aria-label="Dismiss" @click="toasts.delete(id)">
        <X />
      </button>
    </p>
  </div>
</template>

<style scoped>
.toasts {
  position: fixed;
  z-index: 3;
  right: 1rem;
  bottom: 1rem;
  width: min(24rem, 100% - 2rem);
}

p {
  display: flex;
  align-items: center;
  gap: 0.6rem;
  padding: 0.4rem 0.4rem 0.4rem 1rem;
  box-shadow: var(--shadow);

  > .lucide {
    color: var(--ink);
  }

  span {
    flex: 1;
  }
}
</style>
