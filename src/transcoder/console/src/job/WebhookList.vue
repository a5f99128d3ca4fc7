<script setup lang="ts">
import { api, ofJob, unwrap } from "../api/client";
import { useReading } from "../api/reading";
import type { Job } from "../api/types";
import { capitalised, count, dotted, moment } from "../format";
import LoadingState from "../parts/LoadingState.vue";
import { act, toast } from "../parts/toasts";

const TONES = { pending: "accent", delivered: "good", failed: "bad" };

const props = defineProps<{ job: Job }>();
const read = () => unwrap(api.GET("/api/jobs/{id}/webhooks", ofJob(props.job.id)));
const { data, error, reread, soon } = useReading(read, {
  every: 5,
  subject: () => props.job.status,
});

function history({ attempts, nextAttemptAt }: Awaited<ReturnType<typeof read>>[number]) {
  const last = attempts.at(-1);
  return dotted(
    count(attempts.length, "try", "tries"),
    last && (last.error?.replace(/\.$/, "") ?? `answered ${last.statusCode}`),
    nextAttemptAt && `next on ${moment(nextAttemptAt)}`,
  );
}

async function resend(webhook: string) {
  const params = { path: { id: props.job.id, webhook } };
  await api.POST("/api/jobs/{id}/webhooks/{webhook}/resend", { params });
  toast("Sending it again.");
  soon();
}
</script>

<template>
  <section class="card panel">
    <div class="spread">
      <h2>Webhooks</h2>
      <code class="muted">{{ job.webhookUrl }}</code>
    </div>
    <LoadingState v-if="!data" what="the webhooks" :error="error" @retry="reread" />
    <ul v-else-if="data.length" class="rows">
      <li v-for="delivery in data" :key="delivery.id" class="spread">
        <div>
          <p class="line">
            <strong>{{ delivery.type }}</strong>
            <span class="tag" :data-tone="TONES[delivery.state]">
              {{ capitalised(delivery.state) }}
            </span>
          </p>
          <p class="muted small">{{ history(delivery) }}</p>
        </div>
        <button class="button" @click="act(() => resend(delivery.id))">Send again</button>
      </li>
    </ul>
    <p v-else class="muted">None yet. One is sent when the job can be played, and when it ends.</p>
  </section>
</template>
