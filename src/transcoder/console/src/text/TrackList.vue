<!-- A finished job's subtitles, transcripts and chapters, and those that are on their way. -->
<script setup lang="ts">
import { AudioLines, Captions, ListOrdered, Trash2, X } from "@lucide/vue";
import { computed, ref, watch } from "vue";
import { api, ofJob, unwrap } from "../api/client";
import { onChanges } from "../api/live";
import { useReading } from "../api/reading";
import { labelOf, outputOf, outputsOf, resultOf, textOf, type Output } from "../api/results";
import type { Job } from "../api/types";
import { now } from "../clock";
import { capitalised, count, dotted } from "../format";
import StatusBadge from "../jobs/StatusBadge.vue";
import { activityOf, isFinal } from "../jobs/wording";
import { ignoreSecondClick } from "../parts/clicks";
import ModalDialog from "../parts/ModalDialog.vue";
import { act } from "../parts/toasts";
import AddTrackDialog from "./AddTrackDialog.vue";
import { removeOutput } from "./outputs";

const props = defineProps<{ job: Job }>();
const emit = defineEmits<{ changed: [] }>();
const adding = ref<"subtitles" | "transcript" | "chapters">();
const removing = ref<Output>();

const { data, reread, soon } = useReading(() =>
  unwrap(api.GET("/api/jobs", { params: { query: { parentId: props.job.id } } })),
);
onChanges((changes) => {
  if ([...changes.values()].some((job) => job?.parentId === props.job.id)) soon();
});
watch(data, (_, before) => before && emit("changed"));

const tracks = computed(() => outputsOf(props.job, "subtitles", "transcript", "chapters"));
// A completed one is listed for its warnings, such as that the video has no speech.
const additions = computed(() =>
  (data.value?.items ?? []).filter((each) => each.status !== "COMPLETED" || warningOf(each)),
);
const warningOf = (addition: Job) => (resultOf(addition).warnings ?? []).map(textOf).join(" ");

function additionOf({ payload }: Job) {
  const outputs = (payload.outputs ?? []) as { kind: string; name?: string }[];
  return outputs.map(({ kind, name }) => name ?? kind).join(", ");
}

function remove({ name }: Output) {
  removing.value = undefined;
  return act(() => removeOutput(props.job.id, name).then(() => emit("changed")));
}

const discard = ({ id }: Job) => act(() => api.DELETE("/api/jobs/{id}", ofJob(id)).then(reread));
</script>

<template>
  <section class="card panel" aria-label="Tracks">
    <div class="spread">
      <h2>Tracks</h2>
      <div class="line">
        <button class="button" @click="adding = 'subtitles'"><Captions />Add subtitles</button>
        <button v-if="!job.sourceRemoved" class="button" @click="adding = 'transcript'">
          <AudioLines />Transcribe
        </button>
        <button class="button" @click="adding = 'chapters'"><ListOrdered />Set chapters</button>
      </div>
    </div>
    <ul v-if="tracks.length || additions.length" class="rows" @click.capture="ignoreSecondClick">
      <li v-for="track in tracks" :key="track.name">
        <p class="line">
          <strong
            ><bdi>{{ labelOf(track) }}</bdi></strong
          >
          <span class="muted">
            {{
              dotted(
                capitalised(track.kind),
                track.language,
                track.cues && count(track.cues, "cue"),
              )
            }}
          </span>
        </p>
        <button
          class="button quiet icon"
          :aria-label="`Remove ${labelOf(track)}`"
          title="Remove"
          @click="removing = track"
        >
          <Trash2 />
        </button>
      </li>
      <li v-for="addition in additions" :key="addition.id">
        <p class="line">
          <RouterLink :to="`/jobs/${addition.id}`">{{ additionOf(addition) }}</RouterLink>
          <StatusBadge :status="addition.status" />
          <span class="muted">
            {{
              isFinal(addition)
                ? (addition.failureReason ?? warningOf(addition))
                : activityOf(addition, now)
            }}
          </span>
        </p>
        <button
          class="button quiet icon"
          :aria-label="`Discard ${additionOf(addition)}`"
          title="Discard"
          @click="discard(addition)"
        >
          <X />
        </button>
      </li>
    </ul>
    <p v-else class="muted">It has no subtitles, transcript or chapters.</p>

    <AddTrackDialog
      v-if="adding"
      :job="job"
      :kind="adding"
      :chapters-name="outputOf(job, 'chapters')?.name"
      @added="reread"
      @close="adding = undefined"
    />
    <ModalDialog
      v-if="removing"
      v-slot="{ close }"
      title="Remove this track?"
      @close="removing = undefined"
    >
      <p>
        <strong
          ><bdi>{{ labelOf(removing) }}</bdi></strong
        >
        will be removed for good, for every viewer.
      </p>
      <div class="line answers">
        <button class="button" autofocus @click="close">Keep it</button>
        <button class="button danger" @click="remove(removing)">Remove for good</button>
      </div>
    </ModalDialog>
  </section>
</template>

<style scoped>
.panel .rows > li {
  display: flex;
  align-items: center;
  justify-content: space-between;
  gap: 1rem;
  padding-block: 0.3rem;
}
</style>
