<!-- For a page that shows what it read earlier. An outage has its own notice. -->
<script setup lang="ts">
import { outage } from "../api/live";
import NoticeBox from "./NoticeBox.vue";

defineProps<{ error?: Error }>();
defineEmits<{ retry: [] }>();
</script>

<template>
  <NoticeBox v-if="error && !outage" tone="warn" title="This may be out of date" role="status">
    {{ error.message }}
    <template #action><button class="button" @click="$emit('retry')">Try again</button></template>
  </NoticeBox>
</template>
