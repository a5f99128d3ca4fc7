<script setup lang="ts">
import type { Status } from "../api/types";
import { STATUSES } from "./wording";

defineProps<{ status: Status }>();
</script>

<template>
  <span class="tag" :data-tone="STATUSES[status].tone">{{ STATUSES[status].name }}</span>
</template>

<style scoped>
span {
  flex: none;
  white-space: nowrap;

  &::before {
    width: 6px;
    height: 6px;
    margin-right: 0.1em;
    border-radius: 50%;
    background: var(--fill);
    content: "";
  }
}
</style>
