<script setup lang="ts">
import { Ban, Download, RotateCcw, Scissors, Share2, Trash2 } from "@lucide/vue";
import { computed, defineAsyncComponent, ref, watch } from "vue";
import { useRouter } from "vue-router";
import { api, ofJob, unwrap } from "../api/client";
import { savedAs, type Files } from "../api/files";
import { needsZip, resultOf } from "../api/results";
import type { Job } from "../api/types";
import { returnToList } from "../jobs/paging";
import { isFinal, nameOf } from "../jobs/wording";
import { ignoreSecondClick } from "../parts/clicks";
import ModalDialog from "../parts/ModalDialog.vue";
import { act, toast } from "../parts/toasts";
import { canEdit, videosOf } from "./job";

const ShareDialog = defineAsyncComponent(() => import("../share/ShareDialog.vue"));
const SETTLE_MS = 800;

const props = defineProps<{ job: Job; files?: Files; shown?: string }>();
const emit = defineEmits<{ changed: [job: Job]; refused: [] }>();
const router = useRouter();
const dialog = ref<"share" | "delete">();
const isBusy = ref(false);
const hasJustChanged = ref(false);

const outputs = computed(() => resultOf(props.job).outputs);
const download = computed(() => {
  const [first, second] = outputs.value;
  if (!first || !props.files) return undefined;
  if (second || needsZip(first)) {
    return { label: "Download ZIP", href: props.files.zip, name: savedAs(props.job, ".zip") };
  }
  const name = savedAs(props.job, /\.\w+$/.exec(first.path)?.[0] ?? "");
  return { label: "Download", href: props.files.folder + first.path, name };
});

async function once(action: () => Promise<unknown>) {
  if (isBusy.value) return;
  isBusy.value = true;
  await act(action);
  isBusy.value = false;
}

// Cancel becomes Retry, and Retry becomes Cancel. A press that soon was meant for the other.
watch(
  () => isFinal(props.job),
  (_, __, onCleanup) => {
    hasJustChanged.value = true;
    const timer = setTimeout(() => (hasJustChanged.value = false), SETTLE_MS);
    onCleanup(() => clearTimeout(timer));
  },
);

function change() {
  if (hasJustChanged.value) return;
  const path = isFinal(props.job) ? "/api/jobs/{id}/retry" : "/api/jobs/{id}/cancel";
  return once(async () => {
    try {
      emit("changed", await unwrap(api.POST(path, ofJob(props.job.id))));
    } catch (error) {
      emit("refused"); // The job is not as this page shows it.
      throw error;
    }
  });
}

function remove() {
  dialog.value = undefined;
  const { job } = props;
  return once(async () => {
    await api.DELETE("/api/jobs/{id}", ofJob(job.id));
    toast(`Deleted ${nameOf(job)}.`);
    returnToList(router);
  });
}
</script>

<template>
  <div class="line" @click.capture="ignoreSecondClick">
    <a v-if="download" class="button primary" :href="download.href" :download="download.name">
      <Download />{{ download.label }}
    </a>
    <!-- One button, so that it keeps the focus when Cancel becomes Retry. -->
    <button
      v-if="job.status !== 'COMPLETED' && !job.sourceRemoved"
      class="button"
      :class="{ primary: isFinal(job) }"
      :aria-disabled="isBusy || hasJustChanged"
      @click="change"
      @keydown.enter="$event.repeat && $event.preventDefault()"
    >
      <component :is="isFinal(job) ? RotateCcw : Ban" />{{ isFinal(job) ? "Retry" : "Cancel" }}
    </button>
    <button v-if="videosOf(job).length || outputs.length" class="button" @click="dialog = 'share'">
      <Share2 />Share
    </button>
    <RouterLink v-if="canEdit(job)" class="button" :to="{ query: { edit: null } }"
      ><Scissors />Edit</RouterLink
    >
    <button class="button icon" aria-label="Delete" title="Delete" @click="dialog = 'delete'">
      <Trash2 />
    </button>

    <ShareDialog v-if="dialog === 'share'" :job="job" :shown="shown" @close="dialog = undefined" />
    <ModalDialog
      v-if="dialog === 'delete'"
      v-slot="{ close }"
      title="Delete this job?"
      @close="dialog = undefined"
    >
      <p>
        <strong
          ><bdi>{{ nameOf(job) }}</bdi></strong
        >
        and its files will be removed for good, and its links will stop working.
      </p>
      <div class="line answers">
        <button class="button" autofocus @click="close">Keep it</button>
        <button class="button danger" @click="remove">Delete for good</button>
      </div>
    </ModalDialog>
  </div>
</template>
