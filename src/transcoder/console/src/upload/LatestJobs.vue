<!-- The newest jobs, and every job that came of the last uploads, so that no failure is missed. -->
<script setup lang="ts">
import { computed, watch } from "vue";
import type { Status } from "../api/types";
import { count, number } from "../format";
import JobRow from "../jobs/JobRow.vue";
import { useJobList } from "../jobs/list";
import { STATUSES } from "../jobs/wording";
import { useSentJobs } from "./sent";
import { lastAccepted } from "./uploads";

const { jobs: sent, clear } = useSentJobs();
const { data: recent, reread } = useJobList(
  () => ({}),
  () => 0,
  5,
);

watch(lastAccepted, reread);

const jobs = computed(() => {
  const all = [...(recent.value?.items ?? []), ...sent.value];
  const byId = new Map(all.map((job) => [job.id, job]));
  return [...byId.values()].toSorted((a, b) => Date.parse(b.createdAt) - Date.parse(a.createdAt));
});

const summary = computed(() => {
  const parts = (Object.keys(STATUSES) as Status[]).flatMap((status) => {
    const amount = sent.value.filter((job) => job.status === status).length;
    return amount ? `${number(amount)} ${STATUSES[status].name.toLowerCase()}` : [];
  });
  return `${count(sent.value.length, "file")} uploaded: ${parts.join(", ")}.`;
});
</script>

<template>
  <section v-if="jobs.length" class="tight">
    <div class="spread">
      <h2>Latest jobs</h2>
      <RouterLink to="/jobs">All jobs</RouterLink>
    </div>
    <p v-if="sent.length" class="line muted">
      {{ summary }}
      <button class="button quiet" @click="clear">Dismiss</button>
    </p>
    <ul class="card rows">
      <JobRow v-for="job in jobs" :key="job.id" :job="job" />
    </ul>
  </section>
</template>

<style scoped>
ul {
  overflow: hidden;
}
</style>
