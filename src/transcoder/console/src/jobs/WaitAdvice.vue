<!-- What to do about a job's `waitingFor`, and the workers' own problems if they are the cause. -->
<script setup lang="ts">
import { computed } from "vue";
import { api, unwrap } from "../api/client";
import { useReading } from "../api/reading";

const ADVICE = [
  [/^retry/, "An attempt failed. The next starts by itself."],
  [/^worker/, "No healthy worker is running. Start one with “transcoder worker”."],
  [/^unknown/, "Redis is down. Jobs go on without it, but only if a worker is alive."],
  [/^capability .*\btype:/, "No worker takes such jobs now. Mend one, or start another."],
  [/^capability recipe:\S+$/, "No worker has it now. The job will be planned again by itself."],
  [/^capability/, "Start a worker that has it. “transcoder doctor” lists what a machine has."],
] as const;

const props = defineProps<{ waitingFor: string }>();
const advice = computed(() => ADVICE.find(([cause]) => cause.test(props.waitingFor))?.[1]);
const lacksWorker = () => /^worker|\btype:/.test(props.waitingFor);

async function read() {
  const workers = lacksWorker() ? await unwrap(api.GET("/api/jobs/workers")) : [];
  return new Set(workers.flatMap(({ problem }) => problem ?? []));
}
const { data: problems } = useReading(read, { every: 5, subject: lacksWorker });
</script>

<template>
  <div v-if="advice">
    <p v-for="problem in problems" :key="problem" class="problem" data-tone="bad">{{ problem }}</p>
    <p class="muted">{{ advice }}</p>
  </div>
</template>

<style scoped>
.problem {
  color: var(--ink);
}
</style>
