<script setup lang="ts">
import { computed, ref } from "vue";
import { signLink } from "../api/files";
import { useReading } from "../api/reading";
import { resultOf } from "../api/results";
import type { Job } from "../api/types";
import { moment } from "../format";
import { nameOf } from "../jobs/wording";
import CodeBlock from "../parts/CodeBlock.vue";
import ModalDialog from "../parts/ModalDialog.vue";
import LoadingState from "../parts/LoadingState.vue";
import { embedAddress } from "../player/media";
import { mediaOf } from "./job";

const LIFETIMES = { "1 hour": 3600, "1 day": 86_400, "7 days": 7 * 86_400, "30 days": 30 * 86_400 };

const props = defineProps<{ job: Job }>();
const lifetime = ref(LIFETIMES["1 day"]);
const {
  data: link,
  error,
  reread,
} = useReading(() => signLink(props.job.id, lifetime.value), { subject: lifetime, every: 600 });

const escaped = (text: string) => text.replace(/[&<>"]/g, (sign) => `&#${sign.charCodeAt(0)};`);

const texts = computed(() => {
  if (!link.value) return [];
  const media = mediaOf(props.job, link.value.baseUrl);
  const file = link.value.baseUrl + (media?.path ?? resultOf(props.job).outputs[0]?.path);
  if (!media) return [{ label: "Link to the file", text: file }];
  const page = embedAddress(media);
  const title = escaped(nameOf(props.job));
  const snippet = `<iframe src="${page.replaceAll("&", "&amp;")}" title="${title}" width="640" height="420" allow="fullscreen"></iframe>`;
  return [
    { label: "Link to watch", text: page },
    { label: "Link to the file", text: file },
    { label: "Embed snippet", text: snippet },
  ];
});
</script>

<template>
  <ModalDialog title="Share">
    <label class="line">
      Anyone who has these can open the job's files for
      <select v-model="lifetime" class="field">
        <option v-for="(seconds, name) in LIFETIMES" :key="name" :value="seconds">
          {{ name }}
        </option>
      </select>
    </label>
    <LoadingState v-if="error || !link" what="a link" :error="error" @retry="reread" />
    <template v-else>
      <div v-for="{ label, text } in texts" :key="label" class="text">
        <h3>{{ label }}</h3>
        <CodeBlock :text="text" :label="label.toLowerCase()" />
      </div>
      <p class="muted small">
        They work until {{ moment(link.expiresAt ?? "") }}, or until the job is deleted.
      </p>
    </template>
  </ModalDialog>
</template>

<style scoped>
.text {
  display: grid;
  gap: 0.3rem;

  :deep(pre) {
    white-space: pre;
    scrollbar-width: thin;
  }
}
</style>
