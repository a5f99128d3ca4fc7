<script setup lang="ts">
import type { Attempt } from "../api/types";
import CodeBlock from "../parts/CodeBlock.vue";

defineProps<{ attempt: Attempt; isOpen?: boolean }>();
</script>

<template>
  <details v-if="attempt.command || attempt.log" :open="isOpen">
    <summary>Command and log</summary>
    <div class="tight">
      <CodeBlock v-if="attempt.command" :text="attempt.command" label="the command" />
      <CodeBlock v-if="attempt.log" :text="attempt.log" label="the log" />
    </div>
  </details>
</template>
