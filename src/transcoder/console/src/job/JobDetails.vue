<script setup lang="ts">
import { computed } from "vue";
import type { Job } from "../api/types";
import { duration, moment, secondsBetween } from "../format";
import CodeBlock from "../parts/CodeBlock.vue";
import DescriptionList from "../parts/DescriptionList.vue";

const props = defineProps<{ job: Job }>();
const json = (value: unknown) => JSON.stringify(value, null, 2);

const details = computed(() => {
  const { job } = props;
  const { createdAt, startedAt, finishedAt } = job;
  return {
    Id: job.id,
    "External id": job.externalId,
    Account: job.account,
    Type: job.jobType,
    Priority: job.priority,
    Created: moment(createdAt),
    Waited: startedAt && duration(secondsBetween(createdAt, startedAt)),
    Took: startedAt && finishedAt && duration(secondsBetween(startedAt, finishedAt)),
    Retries: `${job.retryCount} of ${job.maxRetries}`,
    Source: job.sourceRemoved && "Expired",
    "Kept for": job.ttlSeconds && duration(job.ttlSeconds),
  };
});
</script>

<template>
  <section class="card panel">
    <h2>Details</h2>
    <DescriptionList :details="details" />
    <details v-if="job.metadata" open>
      <summary>Metadata</summary>
      <CodeBlock :text="json(job.metadata)" label="the metadata" />
    </details>
    <details>
      <summary>Payload</summary>
      <CodeBlock :text="json(job.payload)" label="the payload" />
    </details>
    <details v-if="job.result">
      <summary>Result</summary>
      <CodeBlock :text="json(job.result)" label="the result" />
    </details>
  </section>
</template>
