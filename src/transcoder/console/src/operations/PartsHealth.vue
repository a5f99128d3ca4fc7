<script setup lang="ts">
import { api } from "../api/client";
import { useReading } from "../api/reading";

const PARTS = { postgres: "Postgres", redis: "Redis", storage: "Storage" };

async function read() {
  // A 503 is an answer here, and has the same body.
  const { data, error } = await api.GET("/healthz", { fetch: (request) => fetch(request) });
  return data ?? error;
}

const { data: health, error } = useReading(read, { every: 10 });
</script>

<template>
  <ul v-if="health?.status && !error" class="line" aria-label="Health">
    <li
      v-for="(name, part) in PARTS"
      :key="part"
      class="tag"
      :data-tone="health[part] === 'ok' ? 'good' : 'bad'"
    >
      {{ name }} {{ health[part] === "ok" ? "up" : "down" }}
    </li>
  </ul>
</template>
