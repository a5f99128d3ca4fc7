<script setup lang="ts">
import { CircleCheck, CircleHelp, RotateCcw } from "@lucide/vue";
import { computed, ref } from "vue";
import { api, unwrap } from "../api/client";
import type { Stats } from "../api/types";
import { now } from "../clock";
import { ago, count } from "../format";
import { ignoreSecondClick } from "../parts/clicks";
import EmptyState from "../parts/EmptyState.vue";
import { act, toast } from "../parts/toasts";

type Cause = Stats["deadLetters"][number];

const props = defineProps<{ causes: Cause[]; account?: string; error?: Error }>();
const emit = defineEmits<{ retried: [] }>();
const isBusy = ref(false);

const retryable = ({ count, sourceRemoved }: Cause) => count - sourceRemoved;
const hasSeveral = computed(() => props.causes.filter(retryable).length > 1);

async function retry(failureCode?: string) {
  isBusy.value = true;
  await act(async () => {
    const reply = await unwrap(api.POST("/api/jobs/dlq/retry", { body: { failureCode } }));
    const { retried, sourceRemoved, overLimit } = reply;
    const said = [
      retried && `Queued ${count(retried, "job")} again.`,
      sourceRemoved && `Left ${count(sourceRemoved, "job")} whose source has expired.`,
      overLimit && `Left ${count(overLimit, "job")}: this key or its account is at a limit.`,
    ].filter(Boolean);
    const nothing = "Someone has already retried or deleted these jobs.";
    toast(said.join(" ") || nothing, Boolean(sourceRemoved || overLimit));
    emit("retried");
  });
  isBusy.value = false;
}
</script>

<template>
  <section class="card panel" @click.capture="ignoreSecondClick">
    <div class="spread">
      <h2>Dead letters</h2>
      <button v-if="hasSeveral" class="button all" :disabled="isBusy" @click="retry()">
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
          <p v-if="cause.sourceRemoved" class="muted small">
            {{ count(cause.sourceRemoved, "job") }} cannot be retried: the source has expired.
          </p>
        </div>
        <button
          v-if="retryable(cause)"
          class="button"
          :disabled="isBusy"
          @click="retry(cause.failureCode)"
        >
          Retry {{ count(retryable(cause), "job") }}
        </button>
      </li>
    </ul>
    <EmptyState v-else-if="error" :icon="CircleHelp" title="Cannot tell whether there are any">
      {{ error.message }}
    </EmptyState>
    <EmptyState
      v-else
      :icon="CircleCheck"
      :title="account ? `${account} has no dead letters` : 'No dead letters'"
    >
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
