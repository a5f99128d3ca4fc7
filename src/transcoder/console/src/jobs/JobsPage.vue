<script setup lang="ts">
import { ChevronLeft, ChevronRight, Inbox, Plus, SearchX, X } from "@lucide/vue";
import { computed, watch } from "vue";
import { useRoute, useRouter } from "vue-router";
import { isAdmin } from "../api/caller";
import { api, unwrap } from "../api/client";
import { useReading } from "../api/reading";
import type { Status } from "../api/types";
import { count, number } from "../format";
import EmptyState from "../parts/EmptyState.vue";
import FilterField from "../parts/FilterField.vue";
import LoadingState from "../parts/LoadingState.vue";
import StaleNotice from "../parts/StaleNotice.vue";
import { useTitle } from "../title";
import BulkActions from "./BulkActions.vue";
import JobRow from "./JobRow.vue";
import { useJobList, type Filter } from "./list";
import { rememberList, usePaging } from "./paging";
import { STATUSES } from "./wording";

const SIZE = 25;
const JOB_ID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i;

const route = useRoute();
const router = useRouter();
const asked = (name: string) => [route.query[name]].flat()[0] || undefined;
const askedDay = (name: string) => {
  const day = asked(name) ?? "";
  return /^[12]\d{3}-\d\d-\d\d$/.test(day) && Date.parse(day) ? day : undefined;
};

const filter = computed<Filter>(() => ({
  status: (Object.keys(STATUSES) as Status[]).find((status) => status === asked("status")),
  jobType: asked("jobType"),
  externalId: asked("externalId"),
  failureCode: asked("failureCode"),
  account: asked("account"),
  search: asked("search"),
  from: askedDay("from"),
  to: askedDay("to"),
}));
const { page, cursor, turnTo } = usePaging();
const isFiltered = computed(() => Object.values(filter.value).some(Boolean));
const pastedId = computed(() =>
  [filter.value.externalId, filter.value.search].find((text) => JOB_ID.test(text ?? "")),
);

const { data, error, reread } = useJobList(
  () => filter.value,
  () => page.value - 1,
  SIZE,
  () => cursor.value,
);
const { data: types } = useReading(() => unwrap(api.GET("/api/job-types")), { every: 600 });

useTitle(() => "Jobs");

watch(data, (found) => {
  if (!found || route.path !== "/jobs") return;
  rememberList(route.query);
  // Its last job may have been deleted, or have left the filter.
  const earlier = Math.min(page.value - 1, Math.ceil(found.total / SIZE));
  if (!found.items.length && page.value > 1) turnTo(earlier, { replace: true });
});

const filtered = (change: Filter) => ({ query: { ...filter.value, ...change } });
const typed = (event: Event) => (event.target as HTMLInputElement).value.trim() || undefined;

const field = (name: keyof Filter) =>
  computed({
    get: () => filter.value[name] ?? "",
    set: (text) => router.push(filtered({ [name]: text || undefined })),
  });
const externalId = field("externalId");
const search = field("search");
const account = field("account");
const from = field("from");
const to = field("to");
</script>

<template>
  <div class="stack">
    <div class="spread">
      <h1>Jobs</h1>
      <RouterLink class="button primary" to="/"><Plus />New job</RouterLink>
    </div>

    <div class="spread">
      <nav class="tabs" aria-label="Status">
        <RouterLink
          v-for="({ name }, status) in { '': { name: 'All' }, ...STATUSES }"
          :key="status"
          :to="filtered({ status: status || undefined })"
          :class="{ current: status === (filter.status ?? '') }"
          :aria-current="status === (filter.status ?? '')"
        >
          {{ name }}
        </RouterLink>
      </nav>
      <div class="line narrowing">
        <RouterLink
          v-if="filter.failureCode"
          class="button"
          :to="filtered({ failureCode: undefined })"
        >
          <span class="unseen">Remove the filter</span><code>{{ filter.failureCode }}</code
          ><X />
        </RouterLink>
        <select
          class="field"
          aria-label="Job type"
          :value="filter.jobType ?? ''"
          @change="router.push(filtered({ jobType: typed($event) }))"
        >
          <option value="">All types</option>
          <option v-for="{ name } in types" :key="name" :value="name">{{ name }}</option>
        </select>
        <FilterField v-model="externalId" label="External id" />
      </div>
    </div>

    <div class="line">
      <FilterField
        v-model="search"
        class="wide"
        label="Search"
        hint="Search file names and external ids"
      />
      <FilterField v-if="isAdmin || account" v-model="account" class="narrow" label="Account" />
      <label class="line muted">
        From <input v-model.lazy="from" class="field narrow" type="date" />
      </label>
      <label class="line muted">
        Until <input v-model.lazy="to" class="field narrow" type="date" />
      </label>
      <BulkActions
        v-if="isFiltered && data?.total"
        :filter="filter"
        :total="data.total"
        :is-estimate="data.totalIsEstimate"
        @done="reread"
      />
    </div>

    <StaleNotice v-if="data" :error="error" @retry="reread" />
    <div class="card list">
      <LoadingState v-if="!data" what="the jobs" :error="error" @retry="reread" />
      <ul v-else-if="data.items.length" class="rows" aria-label="Jobs">
        <JobRow v-for="job in data.items" :key="job.id" :job="job" />
      </ul>
      <EmptyState v-else-if="isFiltered || page > 1" :icon="SearchX" title="No jobs here">
        None matches these filters.
        <template #action>
          <RouterLink v-if="pastedId" class="button" :to="`/jobs/${pastedId}`">
            Open the job with this id
          </RouterLink>
          <RouterLink v-else class="button" to="/jobs">Show all jobs</RouterLink>
        </template>
      </EmptyState>
      <EmptyState v-else :icon="Inbox" title="No jobs yet">
        Drop a video anywhere on this page to start the first.
      </EmptyState>
    </div>

    <nav v-if="data?.items.length" class="spread" aria-label="Paging">
      <p class="muted figures">
        {{ page > 1 ? `Page ${number(page)}:` : "" }} {{ data.items.length }} of
        {{ data.totalIsEstimate ? "about" : "" }} {{ count(data.total, "job") }}
      </p>
      <div v-if="page > 1 || data.nextCursor" class="line">
        <button class="button" :disabled="page === 1" @click="turnTo(page - 1)">
          <ChevronLeft />Newer
        </button>
        <button
          class="button"
          :disabled="!data.nextCursor"
          @click="turnTo(page + 1, { next: data.nextCursor! })"
        >
          Older<ChevronRight />
        </button>
      </div>
    </nav>
  </div>
</template>

<style scoped>
.list {
  overflow: hidden;
}

input {
  flex: 1 1 10rem;
  width: 10rem;
}

.narrow {
  flex: none;
  color: var(--text);
}

@media (width < 40rem) {
  .narrowing,
  .narrow,
  .wide {
    flex-basis: 100%;
  }

  label.line {
    display: grid;
    flex: 1 1 40%;
    gap: 0.125rem;

    input {
      width: 100%;
    }
  }
}
</style>
