<script setup lang="ts">
import { api, fetchWhole } from "../api/client";
import { useReading } from "../api/reading";

const PARTS = { postgres: "Postgres", redis: "Redis", storage: "Storage" };
const STATES = {
  ok: { word: "up", tone: "good" },
  down: { word: "down", tone: "bad" },
  unknown: { word: "unknown", tone: "warn" },
};

async function read() {
  // A 503 is an answer here, and has the same body.
  const { data, error } = await api.GET("/healthz", { fetch: (request) => fetchWhole(request) });
  return data ?? error;
}

const { data: health, error } = useReading(read, { every: 10 });

// A proxy's error page has no parts.
const stateOf = (part: keyof typeof PARTS) =>
  STATES[(!error.value && health.value?.[part]) || "unknown"];
</script>

<template>
  <ul v-if="health || error" class="line" aria-label="Health">
    <li v-for="(name, part) in PARTS" :key="part" class="tag" :data-tone="stateOf(part).tone">
      {{ name }} {{ stateOf(part).word }}
    </li>
  </ul>
</template>
