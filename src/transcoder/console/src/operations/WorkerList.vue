<script setup lang="ts">
import { ServerOff } from "@lucide/vue";
import { api, unwrap } from "../api/client";
import { useReading } from "../api/reading";
import type { Worker } from "../api/types";
import { now } from "../clock";
import { count, dotted, duration, roughly, secondsBetween } from "../format";
import EmptyState from "../parts/EmptyState.vue";
import LoadingState from "../parts/LoadingState.vue";

const LATE_SECONDS = 15; // Three heartbeats.

async function read() {
  const call = api.GET("/api/jobs/workers");
  const list = await unwrap(call);
  // By the service's clock, since the browser's may be minutes out.
  return { list, at: Date.parse((await call).response.headers.get("date") ?? "") || Date.now() };
}

const { data, error, reread } = useReading(read, { every: 3 });

function health(worker: Worker) {
  if (!worker.healthy) return { name: "Unhealthy", tone: "bad" };
  const silence = secondsBetween(worker.lastHeartbeatAt, data.value?.at ?? 0);
  if (silence > LATE_SECONDS) return { name: `Silent for ${duration(silence)}`, tone: "warn" };
  return { name: "Healthy", tone: "good" };
}

function having({ capabilities }: Worker, prefix: string) {
  const found = capabilities.filter((name) => name.startsWith(prefix));
  return found.map((name) => name.slice(prefix.length)).join(", ");
}

function summary(worker: Worker) {
  return dotted(
    worker.host,
    `version ${worker.version}`,
    `up ${roughly(secondsBetween(worker.startedAt, now.value))}`,
  );
}

/** Segments that a viewer waits for run besides the slots. */
function loadOf({ running, slots }: Worker): string {
  const busy = `${Math.min(running.length, slots)} of ${count(slots, "slot")} busy`;
  return running.length > slots ? `${busy}, and ${running.length - slots} more for viewers` : busy;
}
</script>

<template>
  <section class="card panel">
    <h2>Workers</h2>
    <LoadingState v-if="error || !data" what="the workers" :error="error" @retry="reread" />
    <ul v-else-if="data.list.length" class="rows">
      <li v-for="worker in data.list" :key="worker.id" class="worker">
        <div>
          <p class="line">
            <strong>{{ worker.id }}</strong>
            <span class="tag" :data-tone="health(worker).tone">{{ health(worker).name }}</span>
          </p>
          <p class="muted small">{{ summary(worker) }}</p>
          <p v-if="worker.problem" class="problem" data-tone="bad">{{ worker.problem }}</p>
        </div>
        <div class="small">
          <p>{{ having(worker, "hardware:") || "No video hardware in use" }}</p>
          <p class="muted">
            Takes {{ (worker.takingWork && having(worker, "type:")) || "no jobs" }}
          </p>
        </div>
        <div class="small figures">
          <p>{{ loadOf(worker) }}</p>
          <div class="slots">
            <RouterLink
              v-for="task in worker.running"
              :key="task.attemptId"
              class="tag"
              data-tone="accent"
              :to="`/jobs/${task.jobId}`"
            >
              {{ task.kind }} · {{ roughly(secondsBetween(task.startedAt, now)) }}
            </RouterLink>
            <i v-for="slot in Math.max(0, worker.slots - worker.running.length)" :key="slot" />
          </div>
        </div>
      </li>
    </ul>
    <EmptyState v-else :icon="ServerOff" title="No worker is running">
      Jobs wait until there is one. Start it with <code>transcoder worker</code>.
    </EmptyState>
  </section>
</template>

<style scoped>
.worker {
  display: grid;
  grid-template-columns: repeat(auto-fit, minmax(min(100%, 17rem), 1fr));
  gap: 0.5rem 1.25rem;
}

.problem {
  color: var(--ink);
}

.slots {
  display: flex;
  flex-wrap: wrap;
  gap: 0.25rem;
  margin-top: 0.2rem;

  a {
    min-height: 1.5rem;
    border-radius: 6px;
    text-decoration: none;
  }

  i {
    width: 1.5rem;
    height: 1.5rem;
    border: 1px dashed var(--line-strong);
    border-radius: 6px;
  }
}
</style>
