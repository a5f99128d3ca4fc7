<script setup lang="ts">
import { CircleCheck, RotateCcw } from "@lucide/vue";
import { ref } from "vue";
import { api, unwrap } from "../api/client";
import type { Stats } from "../api/types";
import { now } from "../clock";
import { ago, count } from "../format";
import EmptyState from "../parts/EmptyState.vue";
import { act, toast } from "../parts/toasts";

defineProps<{ causes: Stats["deadLetters"] }>();
const emit = defineEmits<{ retried: [] }>();
const isBusy = ref(false);

async function retry(failureCode?: string) {
  isBusy.value = true;
  await act(async () => {
    const { retried } = await unwrap(api.POST("/api/jobs/dlq/retry", { body: { failureCode } }));
    if (retried) toast(`Queued ${count(retried, "job")} again.`);
    else toast("None could be retried: their sources are gone, or this key is at its limit.", true);
    emit("retried");
  });
  isBusy.value = false;
}
</script>

<template>
  <section class="card panel">
    <div class="spread">
      <h2>Dead letters</h2>
      <button v-if="causes.length > 1" class="button all" :disabled="isBusy" @click="retry()">
        <RotateCcw />Retry all
      </button>
    </div>
    <ul v-if="causes.length" class="rows">
      <li v-for="cause in causes" :key="cause.failureCode">
        <div>
          <p class="line">
            <RouterLink
              :to="{
                path: '/jobs',
                query: { status: 'DEAD_LETTER', failureCode: cause.failureCode },
              }"
            >
              <strong>{{ cause.failureCode }}</strong>
            </RouterLink>
            <span class="muted small">last failed {{ ago(cause.lastFailedAt, now) }}</span>
          </p>
          <p class="muted small">{{ cause.failureReason }}</p>
        </div>
        <button class="button" :disabled="isBusy" @click="retry(cause.failureCode)">
          Retry {{ count(cause.count, "job") }}
        </button>
      </li>
    </ul>
    <EmptyState v-else :icon="CircleCheck" title="No dead letters">
      A job that uses up its retries waits here for you.
    </EmptyState>
  </section>
</template>

<style scoped>
li {
  display: flex;
  align-items: start;
  justify-content: space-between;
  gap: 1rem;
}

.all {
  margin-block: -0.4rem;
}
</style>
