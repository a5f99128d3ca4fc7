<script setup lang="ts">
import { CircleHelp, ServerOff } from "@lucide/vue";
import { computed, ref } from "vue";
import { isAdmin } from "../api/caller";
import { api, unwrap } from "../api/client";
import { useReading } from "../api/reading";
import type { Worker } from "../api/types";
import { now } from "../clock";
import { ago, count, dotted, duration, roughly, secondsBetween } from "../format";
import EmptyState from "../parts/EmptyState.vue";
import LoadingState from "../parts/LoadingState.vue";

const LATE_SECONDS = 15; // Three heartbeats.
const LOST_SHOWN = 3;

async function read() {
  const call = api.GET("/api/jobs/workers", { params: { query: { includeLost: true } } });
  const list = await unwrap(call);
  // By the service's clock, since the browser's may be minutes out.
  return { list, at: Date.parse((await call).response.headers.get("date") ?? "") || Date.now() };
}

const { data, error } = useReading(read, { every: 3 });
const alive = computed(() => data.value?.list.filter(({ lost }) => !lost) ?? []);
const lost = computed(() => data.value?.list.filter(({ lost }) => lost) ?? []);
const showsAllLost = ref(false);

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
  if (!isAdmin.value) return count(slots, "slot"); // Only an admin is told what they run.
  const busy = `${Math.min(running.length, slots)} of ${count(slots, "slot")} busy`;
  return running.length > slots ? `${busy}, and ${running.length - slots} more for viewers` : busy;
}
</script>

<template>
  <section class="card panel">
    <h2>Workers</h2>
    <EmptyState v-if="error" :icon="CircleHelp" title="Cannot tell which workers are running">
      {{ error.message }}
    </EmptyState>
    <LoadingState v-else-if="!data" what="the workers" />
    <ul v-else-if="alive.length" class="rows">
      <li v-for="worker in alive" :key="worker.id" class="worker">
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
          <div v-if="isAdmin" class="slots">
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
    <ul v-if="data && !error && lost.length" class="rows lost" aria-label="Lost workers">
      <li v-for="worker in showsAllLost ? lost : lost.slice(0, LOST_SHOWN)" :key="worker.id">
        <p class="line">
          <strong>{{ worker.id }}</strong>
          <span class="tag" data-tone="bad">Lost</span>
        </p>
        <p class="muted small">
          Last heard {{ ago(worker.lastHeartbeatAt, data.at) }}. It did not shut down, so it has
          crashed, been killed or been cut off.
        </p>
      </li>
      <li v-if="!showsAllLost && lost.length > LOST_SHOWN">
        <button class="button" @click="showsAllLost = true">Show all {{ lost.length }}</button>
      </li>
    </ul>
  </section>
</template>

<style scoped>
.worker {
  display: grid;
  grid-template-columns: repeat(auto-fit, minmax(min(100%, 17rem), 1fr));
  gap: 0.5rem 1.25rem;
}

.lost {
  padding-top: 0.875rem;
  border-top: 1px solid var(--line);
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
