<script setup lang="ts">
defineProps<{ percent: number; label: string; isResting?: boolean }>();
</script>

<template>
  <div
    class="track"
    role="progressbar"
    :aria-label="label"
    :aria-valuenow="Math.floor(percent)"
    :data-tone="isResting ? 'plain' : 'accent'"
  >
    <div :style="{ transform: `translateX(${percent - 100}%)` }" />
  </div>
</template>

<style scoped>
.track {
  height: 6px;
  overflow: hidden;
  border-radius: 3px;
  background: var(--line);

  div {
    height: 100%;
    border-radius: inherit;
    background: var(--fill);
    transition: transform 0.3s linear;
  }
}
</style>
