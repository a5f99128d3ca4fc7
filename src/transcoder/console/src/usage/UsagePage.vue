<script setup lang="ts">
import { Download, X } from "@lucide/vue";
import { computed } from "vue";
import { useRoute } from "vue-router";
import { limitsOf } from "../accounts/limits";
import { caller } from "../api/caller";
import { api } from "../api/client";
import { useReading } from "../api/reading";
import { dotted } from "../format";
import LoadingState from "../parts/LoadingState.vue";
import StaleNotice from "../parts/StaleNotice.vue";
import { act } from "../parts/toasts";
import { useTitle } from "../title";
import { lastDays, MEASURES, total, type Measure } from "./measures";
import UnusedUploads from "./UnusedUploads.vue";
import UsageChart from "./UsageChart.vue";

const SPANS = [7, 30, 90];
const MAX_ROWS = 100;

const route = useRoute();
const span = computed(() => SPANS.find((days) => days === Number(route.query.days)) ?? 30);
const account = computed(() => [route.query.account].flat()[0] || undefined);
const measure = computed(
  () => (Object.keys(MEASURES) as Measure[]).find((name) => name === route.query.show) ?? "jobs",
);
const changed = (query: object) => ({ query: { ...route.query, ...query } });
const subject = () => `${span.value} ${account.value}`;
const query = () => ({ from: lastDays(span.value)[0], account: account.value });

async function read(by: "account" | "day") {
  const { data: reply } = await api.GET("/api/usage", { params: { query: { ...query(), by } } });
  // The same route can give CSV.
  return { days: lastDays(span.value), items: typeof reply === "object" ? reply.data.items : [] };
}

const { data, error, reread } = useReading(() => read("account"), { subject });
const daily = useReading(() => read("day"), { subject });
const largest = computed(() =>
  [...(data.value?.items ?? [])]
    .sort((a, b) => b[measure.value] - a[measure.value])
    .slice(0, MAX_ROWS),
);
const limits = computed(() => caller.value?.account && dotted(...limitsOf(caller.value.account)));

async function saveCsv() {
  const params = { query: { ...query(), by: "day", format: "csv" } } as const;
  const { data: file } = await api.GET("/api/usage", { params, parseAs: "blob" });
  if (!file) return;
  const link = document.createElement("a");
  Object.assign(link, { href: URL.createObjectURL(file), download: "usage.csv" }).click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

useTitle(() => "Usage");
</script>

<template>
  <div class="stack">
    <div class="spread">
      <h1>Usage</h1>
      <div class="line">
        <RouterLink v-if="account" class="button" :to="changed({ account: undefined })">
          <span class="unseen">Remove the filter</span><bdi>{{ account }}</bdi
          ><X />
        </RouterLink>
        <nav class="tabs" aria-label="Period">
          <RouterLink
            v-for="days in SPANS"
            :key="days"
            :to="changed({ days })"
            :class="{ current: days === span }"
            :aria-current="days === span"
            replace
          >
            {{ days }} days
          </RouterLink>
        </nav>
        <button class="button" @click="act(saveCsv)"><Download />CSV</button>
      </div>
    </div>
    <div v-if="!data" class="card">
      <LoadingState what="the usage" :error="error" @retry="reread" />
    </div>
    <template v-else>
      <StaleNotice :error="error" @retry="reread" />
      <nav class="card totals" aria-label="Totals">
        <RouterLink
          v-for="({ name, show }, field) in MEASURES"
          :key="field"
          :to="changed({ show: field })"
          :data-tone="field === measure ? 'accent' : 'plain'"
          :aria-current="field === measure"
          replace
        >
          {{ name }}
          <strong class="figures">{{ show(total(data.items, field)) }}</strong>
        </RouterLink>
      </nav>
      <p v-if="limits" class="muted">Your limits: {{ limits }}</p>
      <div v-if="daily.error.value || !daily.data.value" class="card">
        <LoadingState what="the chart" :error="daily.error.value" @retry="daily.reread" />
      </div>
      <UsageChart v-else :measure="measure" v-bind="daily.data.value" />
      <section v-if="data.items.length > 1" class="card panel">
        <h2>{{ MEASURES[measure].name }} by account</h2>
        <ul class="rows">
          <li v-for="item in largest" :key="item.accountId ?? ''" class="spread">
            <RouterLink v-if="item.account" :to="changed({ account: item.account })">
              <bdi>{{ item.account }}</bdi>
            </RouterLink>
            <span v-else class="muted">No account</span>
            <span class="figures">{{ MEASURES[measure].show(item[measure]) }}</span>
          </li>
        </ul>
        <p v-if="data.items.length > MAX_ROWS" class="muted small">
          These are the {{ MAX_ROWS }} largest. The CSV has all.
        </p>
      </section>
      <UnusedUploads :account="account" />
    </template>
  </div>
</template>

<style scoped>
.totals {
  display: grid;
  grid-template-columns: repeat(6, 1fr);
  gap: 1px;
  overflow: hidden;
  background: var(--line);

  a {
    display: grid;
    align-content: start;
    padding: 0.75rem clamp(0.75rem, 2vw, 1.25rem);
    outline-offset: -3px;
    background: var(--surface);
    color: var(--ink);
    text-decoration: none;
  }

  a:hover,
  a[aria-current="true"] {
    background: var(--wash);
  }

  strong {
    color: var(--text);
    font-size: clamp(1rem, 2.2vw, 1.375rem);
    letter-spacing: -0.02em;
  }
}

@media (width < 52rem) {
  .totals {
    grid-template-columns: repeat(3, 1fr);
  }
}
</style>
