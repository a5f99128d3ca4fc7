<script setup lang="ts">
import { computed, ref } from "vue";
import { caller } from "../api/caller";
import { api, unwrap } from "../api/client";
import { useReading } from "../api/reading";
import type { Job, Link } from "../api/types";
import { ignoreSecondClick } from "../parts/clicks";
import CodeBlock from "../parts/CodeBlock.vue";
import FilterField from "../parts/FilterField.vue";
import FormProblem from "../parts/FormProblem.vue";
import { useSubmit } from "../parts/forms";
import LoadingState from "../parts/LoadingState.vue";
import ModalDialog from "../parts/ModalDialog.vue";
import LinkForm from "./LinkForm.vue";
import { lifeOf, textsOf, titleOf } from "./links";

const props = defineProps<{ job: Job; shown?: string }>();
const viewer = ref("");
const pageCount = ref(1);
const openId = ref<string>();

async function readLinks() {
  const links: Link[] = [];
  let cursor: string | undefined;
  for (let page = 0; page < pageCount.value && (cursor || !page); page++) {
    const query = { viewer: viewer.value.trim() || undefined, size: 20, cursor };
    const params = { path: { id: props.job.id }, query };
    const { items, nextCursor } = await unwrap(api.GET("/api/jobs/{id}/links", { params }));
    links.push(...items);
    cursor = nextCursor ?? undefined;
  }
  return { links, hasMore: Boolean(cursor) };
}

const { data, error, reread } = useReading(readLinks, {
  subject: () => `${pageCount.value} ${viewer.value}`,
});
const links = computed(() => data.value?.links ?? []);

function show(link: Link) {
  [openId.value, viewer.value] = [link.id, ""];
  void reread();
}

const { submit: revoke, problem } = useSubmit(async (link: Link) => {
  const params = { path: { id: props.job.id, linkId: link.id } };
  await api.DELETE("/api/jobs/{id}/links/{linkId}", { params });
  await reread();
});
</script>

<template>
  <ModalDialog title="Share">
    <LinkForm v-if="caller" :job="job" :caller="caller" :shown="shown" @made="show" />
    <div class="spread heading">
      <h3>Links that work now</h3>
      <FilterField
        v-if="viewer || links.length > 5"
        v-model="viewer"
        label="Find a viewer's links"
      />
    </div>
    <FormProblem :problem="problem" />
    <LoadingState v-if="error || !data" what="the links" :error="error" @retry="reread" />
    <p v-else-if="!links.length" class="muted">None.</p>
    <ul v-else class="rows" aria-label="Links" @click.capture="ignoreSecondClick">
      <li v-for="link in links" :key="link.id" class="tight">
        <div class="line">
          <p class="words">
            <bdi>{{ titleOf(link) }}</bdi>
            <span class="muted small">{{ lifeOf(link) }}</span>
          </p>
          <button
            class="button"
            :aria-expanded="link.id === openId"
            @click="openId = link.id === openId ? undefined : link.id"
          >
            {{ link.id === openId ? "Hide" : "Show" }}
          </button>
          <button class="button" @click="revoke(link)">Revoke</button>
        </div>
        <template v-if="link.id === openId">
          <div v-for="{ label, text } in textsOf(job, link)" :key="label" class="text">
            <h4 class="muted small">{{ label }}</h4>
            <CodeBlock :text="text" :label="label.toLowerCase()" />
          </div>
        </template>
      </li>
    </ul>
    <p v-if="data?.hasMore"><button class="button" @click="pageCount++">Show older</button></p>
  </ModalDialog>
</template>

<style scoped>
.heading {
  padding-top: 0.875rem;
  border-top: 1px solid var(--line);
}

.words {
  display: grid;
  flex: 1 1 6rem;
}

.text {
  display: grid;
  gap: 0.3rem;

  h4 {
    font-weight: 500;
  }

  :deep(pre) {
    white-space: pre;
    scrollbar-width: thin;
  }
}
</style>
