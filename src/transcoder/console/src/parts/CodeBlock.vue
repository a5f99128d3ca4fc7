<script setup lang="ts">
import { Check, Copy } from "@lucide/vue";
import { ref, useTemplateRef } from "vue";

const props = defineProps<{ text: string; label: string }>();
const block = useTemplateRef("block");
const isCopied = ref(false);

async function copy() {
  try {
    await navigator.clipboard.writeText(props.text);
  } catch {
    // A page served over plain HTTP has no clipboard API.
    if (block.value) getSelection()?.selectAllChildren(block.value);
    if (!document.execCommand("copy")) return;
  }
  isCopied.value = true;
  setTimeout(() => (isCopied.value = false), 2000);
}
</script>

<template>
  <div class="code">
    <pre ref="block" tabindex="0" role="group" :aria-label="label">{{ text }}</pre>
    <button class="button quiet icon" :aria-label="`Copy ${label}`" title="Copy" @click="copy">
      <component :is="isCopied ? Check : Copy" />
    </button>
    <span class="unseen" role="status">{{ isCopied ? "Copied" : "" }}</span>
  </div>
</template>

<style scoped>
.code {
  position: relative;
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

button {
  margin: 0.2rem;
}
</style>
