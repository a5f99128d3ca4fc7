<script setup lang="ts">
import { X } from "@lucide/vue";
import { onMounted, useId, useTemplateRef } from "vue";

defineProps<{ title: string }>();
defineEmits<{ close: [] }>();
const dialog = useTemplateRef("dialog");
const heading = useId();
const close = () => dialog.value?.close();
// The second click of the double click that opened it may land on the backdrop.
const closeFromBackdrop = ({ detail }: MouseEvent) => detail < 2 && close();

onMounted(() => dialog.value?.showModal());
</script>

<template>
  <dialog
    ref="dialog"
    class="card"
    :aria-labelledby="heading"
    @close="$emit('close')"
    @mousedown.self="closeFromBackdrop"
  >
    <div class="panel">
      <div class="spread">
        <h2 :id="heading">{{ title }}</h2>
        <button class="button quiet icon" aria-label="Close" @click="close"><X /></button>
      </div>
      <slot :close="close" />
    </div>
  </dialog>
</template>

<style scoped>
dialog {
  width: 34rem;
  max-height: 86dvh;
  margin: 7dvh auto auto;
  padding: 0;
  box-shadow: var(--shadow);
  color: inherit;

  &::backdrop {
    background: #0b0d1299;
  }
}

dialog :deep(.answers) {
  justify-content: end;
}

h2 {
  font-size: 1.0625rem;
}
</style>
