<script setup lang="ts">
defineProps<{ details: Record<string, unknown> }>();
</script>

<template>
  <dl class="details">
    <template v-for="(value, name) in details" :key="name">
      <template v-if="value">
        <dt>{{ name }}</dt>
        <dd>{{ value }}</dd>
      </template>
    </template>
  </dl>
</template>
