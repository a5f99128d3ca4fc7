<script setup lang="ts">
import { Check, Copy } from "@lucide/vue";
import { ref, useTemplateRef } from "vue";

const props = defineProps<{ text: string; label: string; hasCaption?: boolean }>();
const status = useTemplateRef("status");
const isCopied = ref(false);

/** A page served over plain HTTP has no clipboard API. Safari's command needs a selection. */
function copyByCommand() {
  function fill(event: ClipboardEvent) {
    event.clipboardData?.setData("text/plain", props.text);
    event.preventDefault();
  }
  if (status.value) getSelection()?.selectAllChildren(status.value);
  document.addEventListener("copy", fill);
  const isDone = document.execCommand("copy");
  document.removeEventListener("copy", fill);
  return isDone;
}

async function copy() {
  try {
    await navigator.clipboard.writeText(props.text);
  } catch {
    if (!copyByCommand()) return;
  }
  isCopied.value = true;
  setTimeout(() => (isCopied.value = false), 2000);
}
</script>

<template>
  <span class="copy">
    <button
      class="button"
      :class="{ 'quiet icon': !hasCaption }"
      :aria-label="`Copy ${label}`"
      :title="`Copy ${label}`"
      @click="copy"
    >
      <component :is="isCopied ? Check : Copy" />{{ hasCaption ? "Copy" : "" }}
    </button>
    <span ref="status" class="unseen" role="status">{{ isCopied ? "Copied" : "\u00a0" }}</span>
  </span>
</template>

<style scoped>
.copy {
  position: relative;
  display: flex;
  flex: none;
}
</style>
