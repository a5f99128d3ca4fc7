<script setup lang="ts">
import { computed } from "vue";
import type { Attempt, Job } from "../api/types";
import NoticeBox from "../parts/NoticeBox.vue";
import AttemptTrace from "./AttemptTrace.vue";
import { SOURCE_REMOVED } from "./job";

const props = defineProps<{ job: Job; attempts: Attempt[] }>();
const isDead = computed(() => props.job.status === "DEAD_LETTER");
const lastFailed = computed(() =>
  props.attempts.findLast(({ outcome }) => outcome === "failed" || outcome === "lost"),
);
</script>

<template>
  <NoticeBox :tone="isDead ? 'warn' : 'bad'" :title="job.failureReason ?? ''" role="alert">
    <div class="tight">
      <p>
        <code>{{ job.failureCode }}</code> ·
        <template v-if="isDead">It has used up its retries.</template>
        <template v-else>The input or the request is at fault, so it was not retried.</template>
        {{ job.sourceRemoved ? SOURCE_REMOVED : isDead ? "Mend the cause, then retry." : "" }}
      </p>
      <AttemptTrace v-if="lastFailed" :attempt="lastFailed" />
    </div>
  </NoticeBox>
</template>
