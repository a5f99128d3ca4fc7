<script setup lang="ts">
import NoticeBox from "./NoticeBox.vue";

defineProps<{ problem: string }>();
</script>

<template>
  <NoticeBox v-if="problem" tone="bad" role="alert">{{ problem }}</NoticeBox>
</template>
