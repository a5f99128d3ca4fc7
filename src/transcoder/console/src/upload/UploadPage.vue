<script setup lang="ts">
import { CloudUpload, X } from "@lucide/vue";
import { computed, ref, useTemplateRef, watch } from "vue";
import { messageOf } from "../api/client";
import { bytes } from "../format";
import JobRow from "../jobs/JobRow.vue";
import { useJobList } from "../jobs/list";
import CodeBlock from "../parts/CodeBlock.vue";
import NoticeBox from "../parts/NoticeBox.vue";
import { useTitle } from "../title";
import { choice, choiceFor, curlFor } from "./choice";
import ChoicePicker from "./ChoicePicker.vue";
import { submit } from "./transfer";
import TransferRow from "./TransferRow.vue";
import { addFiles, discard, interrupted, lastAccepted, unfinished } from "./uploads";

const picker = useTemplateRef("picker");
const url = ref("");
const problem = ref("");
const isSubmitting = ref(false);

const { data: recent, reread } = useJobList(
  () => ({}),
  () => 0,
  5,
);

useTitle(() => "Upload");
watch(lastAccepted, reread);
watch(url, () => (problem.value = ""));

const choiceForUrl = () => choiceFor(url.value.replace(/[?#].*/, ""));

const command = computed(() => {
  if (url.value) return curlFor(choiceForUrl(), { url: url.value });
  const example = choice.jobType === "transcode" ? "video.mp4" : "scan.pdf";
  const filename = unfinished.value.at(-1)?.file.name ?? example;
  return curlFor(choiceFor(filename), { filename });
});

function takePicked(event: Event) {
  const input = event.target as HTMLInputElement;
  addFiles([...(input.files ?? [])]);
  input.value = ""; // Or picking the same file again would do nothing.
}

async function submitUrl() {
  isSubmitting.value = true;
  try {
    const job = await submit(choiceForUrl(), { url: url.value });
    lastAccepted.value = { job, isAlone: !unfinished.value.length };
    url.value = "";
  } catch (error) {
    problem.value = messageOf(error);
  } finally {
    isSubmitting.value = false;
  }
}
</script>

<template>
  <div class="stack">
    <h1>Upload</h1>
    <div class="form">
      <ChoicePicker class="card panel" />

      <section class="card panel source">
        <div class="zone" @click="picker?.click()">
          <CloudUpload />
          <h2>Drop {{ choice.jobType === "ocr" ? "documents" : "videos" }} here</h2>
          <p class="muted">One or several. An upload that is cut off resumes.</p>
          <button class="button primary">Choose files</button>
        </div>
        <input ref="picker" type="file" multiple hidden @change="takePicked" />
        <form class="line" @submit.prevent="submitUrl">
          <input
            v-model.trim="url"
            class="field"
            type="url"
            aria-label="URL of a file"
            placeholder="Or paste a URL"
            required
          />
          <button class="button" :disabled="isSubmitting">Fetch</button>
        </form>
        <NoticeBox v-if="problem" tone="bad" role="alert">{{ problem }}</NoticeBox>
      </section>

      <section class="card panel">
        <h2>The same with curl</h2>
        <CodeBlock :text="command" label="the curl command" />
      </section>

      <ul
        v-if="unfinished.length || interrupted.length"
        class="card rows transfers"
        aria-label="Uploads"
      >
        <TransferRow v-for="transfer in unfinished" :key="transfer.id" :transfer="transfer" />
        <li v-for="earlier in interrupted" :key="earlier.urlStorageKey" class="line">
          <div class="earlier">
            <strong
              ><bdi>{{ earlier.metadata.filename }}</bdi></strong
            >
            <p class="muted small">
              Interrupted · {{ bytes(earlier.size ?? 0) }} · Give the same file again, and it goes
              on from where it stopped.
            </p>
          </div>
          <button class="button" @click="picker?.click()">Choose the file</button>
          <button class="button quiet icon" aria-label="Discard" @click="discard(earlier)">
            <X />
          </button>
        </li>
      </ul>
    </div>

    <section v-if="recent?.items.length" class="tight">
      <div class="spread">
        <h2>Latest jobs</h2>
        <RouterLink to="/jobs">All jobs</RouterLink>
      </div>
      <ul class="card rows latest">
        <JobRow v-for="job in recent.items" :key="job.id" :job="job" />
      </ul>
    </section>
  </div>
</template>

<style scoped>
.form {
  display: grid;
  grid-template-columns: 5fr 7fr;
  gap: 1.25rem;
}

.source {
  display: flex;
  grid-row: span 2;
  flex-direction: column;
}

.zone {
  display: grid;
  flex: 1;
  place-content: center;
  justify-items: center;
  gap: 0.25rem;
  padding: 2rem 1rem;
  border: 1.5px dashed var(--line-strong);
  border-radius: 10px;
  text-align: center;
  cursor: pointer;
  transition: 0.15s;
  transition-property: border-color, background;

  &:hover {
    border-color: var(--accent);
    background: color-mix(in srgb, var(--accent) 4%, transparent);
  }

  .lucide {
    color: var(--accent);
    font-size: 2.25rem;
    stroke-width: 1.4;
  }

  h2 {
    font-size: 1.125rem;
  }

  button {
    margin-top: 0.75rem;
  }
}

.field,
.earlier {
  flex: 1 1 10rem;
}

.transfers {
  grid-column: 1 / -1;

  > * {
    padding: 0.875rem 1rem;
  }
}

:deep(pre) {
  white-space: pre;
  scrollbar-width: thin;
}

.latest {
  overflow: hidden;
}

@media (width < 52rem) {
  .form {
    grid-template-columns: 1fr;
  }

  /* Where the picker leaves the user, they see their uploads. */
  .transfers {
    order: -1;
  }
}
</style>
