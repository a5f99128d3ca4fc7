<script setup lang="ts">
import { CloudUpload } from "@lucide/vue";
import { computed, ref, useTemplateRef, watch } from "vue";
import { messageOf } from "../api/client";
import CodeBlock from "../parts/CodeBlock.vue";
import NoticeBox from "../parts/NoticeBox.vue";
import { act } from "../parts/toasts";
import { useTitle } from "../title";
import { choice, choiceFor, curlFor, submit } from "./choice";
import ChoicePicker from "./ChoicePicker.vue";
import LatestJobs from "./LatestJobs.vue";
import { randomId } from "./tabs";
import TransferRow from "./TransferRow.vue";
import { addFiles, lastAccepted, transfers, unfinished } from "./uploads";

const picker = useTemplateRef("picker");
const url = ref("");
const problem = ref("");
const isSubmitting = ref(false);
let urlKey = randomId(); // Pressing Fetch again after a lost reply makes no second job.
let pickedFor: string | undefined;

// The command is that of the last upload, until another choice is made.
const last = computed(() => unfinished.value.at(-1));
const isChoiceNewer = ref(false);

useTitle(() => "Upload");
watch(url, () => (problem.value = ""));
watch([url, choice], () => (urlKey = randomId()));
watch(choice, () => (isChoiceNewer.value = true));
watch([() => last.value?.id, () => last.value?.tab], () => (isChoiceNewer.value = false));

const choiceForUrl = () => choiceFor(url.value.replace(/[?#].*/, ""));

const command = computed(() => {
  if (url.value) return curlFor(choiceForUrl(), { url: url.value });
  if (last.value && !isChoiceNewer.value)
    return curlFor(last.value.choice, { filename: last.value.name });
  return curlFor(choice, { filename: choice.jobType === "transcode" ? "video.mp4" : "scan.pdf" });
});

function pick(intent?: string) {
  pickedFor = intent;
  picker.value?.click();
}

function takePicked(event: Event) {
  const input = event.target as HTMLInputElement;
  void act(() => addFiles([...(input.files ?? [])], pickedFor));
  pickedFor = undefined;
  input.value = ""; // Or picking the same file again would do nothing.
}

async function submitUrl() {
  isSubmitting.value = true;
  try {
    const job = await submit(choiceForUrl(), { url: url.value }, urlKey);
    lastAccepted.value = { job, isAlone: !transfers.size };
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
        <div class="zone" @click="pick()">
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

      <ul v-if="unfinished.length" class="card rows transfers" aria-label="Uploads">
        <TransferRow
          v-for="intent in unfinished"
          :key="intent.id"
          :intent="intent"
          @choose="pick(intent.id)"
        />
      </ul>
    </div>

    <LatestJobs />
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

.field {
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
