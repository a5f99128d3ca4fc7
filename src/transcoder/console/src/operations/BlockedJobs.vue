<!-- Jobs that wait for something other than their turn. -->
<script setup lang="ts">
import { CircleCheck, CircleHelp } from "@lucide/vue";
import { api, unwrap } from "../api/client";
import { useReading } from "../api/reading";
import type { Job, Status } from "../api/types";
import { count, number } from "../format";
import WaitAdvice from "../jobs/WaitAdvice.vue";
import { nameOf } from "../jobs/wording";
import EmptyState from "../parts/EmptyState.vue";
import LoadingState from "../parts/LoadingState.vue";

const SAMPLE = 100;
const NAMED = 3;

defineProps<{ account?: string }>();

const list = (status: Status, page = 0) =>
  unwrap(api.GET("/api/jobs", { params: { query: { status, page, size: SAMPLE } } }));

async function read() {
  const [running, queued] = await Promise.all([list("PROCESSING"), list("QUEUED")]);
  // Blocked jobs are the oldest, so they are on the last page of a long queue.
  const lastPage = Math.ceil(queued.total / SAMPLE) - 1;
  const oldest = lastPage > 0 ? (await list("QUEUED", lastPage)).items : [];
  const seen = new Map([...running.items, ...queued.items, ...oldest].map((job) => [job.id, job]));
  const groups = new Map<string, Job[]>();
  for (const job of seen.values()) {
    const cause = job.waitingFor;
    if (cause && cause !== "turn") groups.set(cause, [...(groups.get(cause) ?? []), job]);
  }
  return { groups, isSample: lastPage > 1 || running.nextCursor !== null, seen: seen.size };
}

const { data, error } = useReading(read, { every: 5 });
</script>

<template>
  <section class="card panel">
    <h2>Held up</h2>
    <EmptyState v-if="error" :icon="CircleHelp" title="Cannot tell what is held up">
      {{ error.message }}
    </EmptyState>
    <LoadingState v-else-if="!data" what="the waiting jobs" />
    <ul v-else-if="data.groups.size" class="rows">
      <li v-for="[cause, jobs] in data.groups" :key="cause">
        <p class="line">
          <strong>{{ jobs[0]?.waitingReason }}</strong>
          <span class="tag" data-tone="warn">{{ count(jobs.length, "job") }}</span>
        </p>
        <WaitAdvice class="small" :waiting-for="cause" />
        <p class="line small">
          <RouterLink
            v-for="job in jobs.slice(-NAMED)"
            :key="job.id"
            class="clipped"
            :to="`/jobs/${job.id}`"
          >
            <bdi>{{ nameOf(job) }}</bdi>
          </RouterLink>
          <span v-if="jobs.length > NAMED" class="muted">
            and {{ number(jobs.length - NAMED) }} more
          </span>
        </p>
      </li>
    </ul>
    <EmptyState
      v-else
      :icon="CircleCheck"
      :title="account ? `No job of ${account} is stuck` : 'Nothing is stuck'"
    >
      A job that waits for a retry or for a worker shows here, with the reason.
    </EmptyState>
    <p v-if="data?.isSample" class="muted small">
      Of the {{ number(data.seen) }} newest and oldest unfinished jobs.
    </p>
  </section>
</template>

<style scoped>
.line.small {
  gap: 0.25rem 0.875rem;
  margin-top: 0.25rem;
}
</style>
