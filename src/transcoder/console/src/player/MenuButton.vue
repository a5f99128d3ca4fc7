<!-- A native select, hidden under a compact button. -->
<script setup lang="ts">
defineProps<{ label: string; options: [value: number, name: string][] }>();
const chosen = defineModel<number>({ required: true });
</script>

<template>
  <span class="control">
    <slot />
    <select v-model="chosen" :aria-label="label" :title="label">
      <option v-for="[value, name] in options" :key="value" :value="value">{{ name }}</option>
    </select>
  </span>
</template>

<style scoped>
span {
  position: relative;

  &:has(:focus-visible) {
    outline: 2px solid #fff;
  }
}

select {
  position: absolute;
  inset: 0;
  width: 100%;
  background: #181b22;
  color-scheme: dark;
  opacity: 0;
}
</style>
