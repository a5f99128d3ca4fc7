<!-- Applies on Enter or on leaving it, and at once when it is emptied, which fires no `change`. -->
<script setup lang="ts">
defineProps<{ label: string; hint?: string }>();
const text = defineModel<string>({ required: true });

function applyIfEmpty({ target }: Event) {
  if (!(target as HTMLInputElement).value) text.value = "";
}
</script>

<template>
  <input
    v-model.lazy.trim="text"
    class="field"
    type="search"
    :aria-label="label"
    :placeholder="hint ?? label"
    @input="applyIfEmpty"
  />
</template>
