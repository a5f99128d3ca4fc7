<script setup lang="ts">
import { computed } from "vue";
import { useRoute } from "vue-router";
import { caller, isAdmin } from "../api/caller";
import { api, unwrap } from "../api/client";
import { useReading } from "../api/reading";
import { duration, number } from "../format";
import JobRow from "../jobs/JobRow.vue";
import { useJobList } from "../jobs/list";
import { STATUSES } from "../jobs/wording";
import LoadingState from "../parts/LoadingState.vue";
import NoticeBox from "../parts/NoticeBox.vue";
import StaleNotice from "../parts/StaleNotice.vue";
import { useTitle } from "../title";
import DeadLetters from "./DeadLetters.vue";
import BlockedJobs from "./BlockedJobs.vue";
import HistoryChart from "./HistoryChart.vue";
import PartsHealth from "./PartsHealth.vue";
import WorkerList from "./WorkerList.vue";

const SPANS = { "15 min": 15, "1 hour": 60, "1 day": 24 * 60, "7 days": 7 * 24 * 60 };

const route = useRoute();
const minutes = computed(
  () => Object.values(SPANS).find((span) => span === Number(route.query.minutes)) ?? 60,
);
const read = () => unwrap(api.GET("/api/stats", { params: { query: { minutes: minutes.value } } }));
const { data: stats, error, reread } = useReading(read, { every: 5, subject: minutes });
const { data: running } = useJobList(
  () => ({ status: "PROCESSING" }),
  () => 0,
  5,
);
const account = computed(() => (isAdmin.value ? undefined : caller.value?.account?.name));

useTitle(() => "Operations");
</script>

<template>
  <div class="stack">
    <div class="spread">
      <h1>Operations</h1>
      <PartsHealth />
    </div>
    <NoticeBox v-if="account" tone="plain">
      These figures are of the account
      <strong
        ><bdi>{{ account }}</bdi></strong
      >
      alone. A key with the <code>admin</code> scope sees those of the whole service.
    </NoticeBox>
    <div v-if="!stats || !caller" class="card">
      <LoadingState what="the figures" :error="error" @retry="reread" />
    </div>
    <template v-else>
      <StaleNotice :error="error" @retry="reread" />
      <nav class="card counts" aria-label="Jobs by status">
        <RouterLink
          v-for="{ status, count, isEstimate } in stats.counts"
          :key="status"
          :to="{ path: '/jobs', query: { status } }"
          :data-tone="count ? STATUSES[status].tone : 'plain'"
        >
          <span class="muted">{{ STATUSES[status].name }}</span>
          <strong class="figures">{{ isEstimate ? "≈" : "" }}{{ number(count) }}</strong>
        </RouterLink>
      </nav>

      <div class="pair">
        <BlockedJobs :account="account" />
        <DeadLetters
          :causes="stats.deadLetters"
          :account="account"
          :error="error"
          @retried="reread"
        />
      </div>

      <section class="tight">
        <div class="spread">
          <h2>History</h2>
          <nav class="tabs" aria-label="Period">
            <RouterLink
              v-for="(span, name) in SPANS"
              :key="name"
              :to="{ query: { minutes: span } }"
              :class="{ current: span === minutes }"
              :aria-current="span === minutes"
              replace
            >
              {{ name }}
            </RouterLink>
          </nav>
        </div>
        <div class="pair">
          <HistoryChart
            title="Queue depth"
            unit="unfinished jobs"
            :history="stats.history"
            :series="[
              { field: 'running', tone: 'accent' },
              { field: 'waiting', tone: 'plain' },
            ]"
            is-level
          />
          <HistoryChart
            title="Throughput"
            :unit="`jobs per ${duration(stats.history.stepSeconds)}`"
            :history="stats.history"
            :series="[
              { field: 'completed', tone: 'good' },
              { field: 'failed', tone: 'bad' },
              { field: 'cancelled', tone: 'plain' },
            ]"
          />
        </div>
      </section>

      <WorkerList />
      <section v-if="running?.items.length" class="tight">
        <div class="spread">
          <h2>Running now</h2>
          <RouterLink v-if="running.nextCursor" to="/jobs?status=PROCESSING">
            All {{ number(running.total) }}
          </RouterLink>
        </div>
        <ul class="card rows">
          <JobRow v-for="job in running.items" :key="job.id" :job="job" />
        </ul>
      </section>
    </template>
  </div>
</template>

<style scoped>
.card {
  overflow: hidden;
}

.counts {
  display: grid;
  grid-template-columns: repeat(6, 1fr);
  gap: 1px;
  background: var(--line);

  a {
    display: grid;
    padding: 0.75rem clamp(0.75rem, 2vw, 1.25rem);
    outline-offset: -3px;
    background: var(--surface);
    color: var(--ink);
    text-decoration: none;
  }

  a:hover {
    background: var(--wash);
  }

  strong {
    font-size: clamp(1.125rem, 2.5vw, 1.5rem);
    letter-spacing: -0.02em;
  }
}

@media (width < 52rem) {
  .counts {
    grid-template-columns: repeat(3, 1fr);
  }
}
</style>
