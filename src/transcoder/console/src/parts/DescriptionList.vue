<script setup lang="ts">
defineProps<{ facts: Record<string, unknown> }>();
</script>

<template>
  <dl class="facts">
    <template v-for="(value, name) in facts" :key="name">
      <template v-if="value">
        <dt>{{ name }}</dt>
        <dd>{{ value }}</dd>
      </template>
    </template>
  </dl>
</template>
