<script setup lang="ts">
import { SearchX } from "@lucide/vue";
import { computed, defineAsyncComponent, ref, useTemplateRef } from "vue";
import { filesOf } from "../api/files";
import { useReading } from "../api/reading";
import { outputsOf } from "../api/results";
import { now } from "../clock";
import { ago, moment } from "../format";
import StatusBadge from "../jobs/StatusBadge.vue";
import { isFinal, nameOf, summaryOf } from "../jobs/wording";
import EmptyState from "../parts/EmptyState.vue";
import NoticeBox from "../parts/NoticeBox.vue";
import LoadingState from "../parts/LoadingState.vue";
import StaleNotice from "../parts/StaleNotice.vue";
import { useTitle } from "../title";
import EncodedParts from "./EncodedParts.vue";
import { canEdit, SOURCE_REMOVED, useJob, videosOf } from "./job";
import JobActions from "./JobActions.vue";
import JobDetails from "./JobDetails.vue";
import JobFailure from "./JobFailure.vue";
import JobOutputs from "./JobOutputs.vue";
import JobProgress from "./JobProgress.vue";
import JobSource from "./JobSource.vue";
import { pagesOf } from "./pages";
import PageViewer from "./PageViewer.vue";
import TaskTimeline from "./TaskTimeline.vue";
import WebhookList from "./WebhookList.vue";

const VideoPlayer = defineAsyncComponent(() => import("../player/VideoPlayer.vue"));
const EditPage = defineAsyncComponent(() => import("../edit/EditPage.vue"));
const TranscriptPanel = defineAsyncComponent(() => import("../text/TranscriptPanel.vue"));
const TrackList = defineAsyncComponent(() => import("../text/TrackList.vue"));
const FRESH_MS = 30_000;

const props = defineProps<{ id: string }>();
const openedAt = Date.now();

const { data: job, error, reread, attempts, isDeleted, update } = useJob(props.id);
const { data: files, error: filesError, reread: relink } = useReading(() => filesOf(props.id));

const isMissing = computed(() => isDeleted.value || [400, 404].includes(error.value?.status ?? 0));
const videos = computed(() => (job.value ? videosOf(job.value) : []));
const texts = computed(() => (job.value ? outputsOf(job.value, "transcript", "subtitles") : []));
const player = useTemplateRef("player");
const time = ref(0);
const chosenName = ref<string>();
const shown = computed(
  () => videos.value.find(({ name }) => name === chosenName.value) ?? videos.value[0],
);
const pages = computed(() => (job.value ? pagesOf(job.value) : []));
const age = computed(() => job.value && ago(job.value.createdAt, now.value));
const isFresh = computed(
  () => !job.value?.finishedAt || Date.parse(job.value.finishedAt) > openedAt - FRESH_MS,
);

function seek(seconds: number) {
  if (player.value?.video) player.value.video.currentTime = seconds;
}

useTitle(() => {
  if (!job.value) return "Job";
  return (isFinal(job.value) ? "" : `${Math.floor(job.value.progress)}% `) + nameOf(job.value);
});
</script>

<template>
  <div v-if="isMissing || !job" class="card">
    <h1 class="unseen">Job</h1>
    <EmptyState v-if="isMissing" :icon="SearchX" title="No such job">
      It was deleted, it has expired, or it belongs to another key.
      <template #action><RouterLink class="button" to="/jobs">Show all jobs</RouterLink></template>
    </EmptyState>
    <LoadingState v-else what="the job" :error="error" @retry="reread" />
  </div>

  <EditPage
    v-else-if="'edit' in $route.query && files && canEdit(job)"
    :job="job"
    :folder="files.folder"
  />

  <div v-else class="stack">
    <div class="spread">
      <div class="heading">
        <h1>
          <bdi>{{ nameOf(job) }}</bdi>
        </h1>
        <p class="line muted">
          <span role="status"><StatusBadge :status="job.status" /></span>
          {{ summaryOf(job) }} · {{ age }}
          <RouterLink v-if="job.parentId" :to="`/jobs/${job.parentId}`"
            >The video that it adds to</RouterLink
          >
        </p>
      </div>
      <JobActions
        :job="job"
        :files="files"
        :shown="shown?.name"
        @changed="update"
        @refused="reread"
      />
    </div>

    <StaleNotice :error="error ?? filesError" @retry="error ? reread() : relink()" />
    <JobFailure v-if="job.failureCode" :job="job" :attempts="attempts.data.value ?? []" />
    <JobProgress v-else-if="!isFinal(job) && !shown" :job="job" />
    <NoticeBox v-else-if="job.status === 'CANCELLED'" tone="plain">
      This job was cancelled.
      {{
        job.sourceRemoved ? SOURCE_REMOVED : "Retry runs it again, with no need to upload again."
      }}
    </NoticeBox>
    <NoticeBox v-else-if="job.resultsRemovedAt" tone="plain">
      Its files reached the end of their retention on {{ moment(job.resultsRemovedAt) }}. Upload the
      source again to make new ones.
    </NoticeBox>

    <div v-if="videos.length > 1" class="tabs" role="group" aria-label="Output to play">
      <button
        v-for="video in videos"
        :key="video.name"
        :class="{ current: video === shown }"
        :aria-pressed="video === shown"
        @click="chosenName = video.name"
      >
        {{ video.name }}
      </button>
    </div>
    <div v-if="shown && files" class="stage">
      <VideoPlayer
        ref="player"
        class="card"
        :folder="files.folder"
        :name="shown.name"
        :revision="isFinal(job) ? job.updatedAt : undefined"
        :autoplay="isFresh"
        @time="time = $event"
      />
      <div class="side">
        <JobProgress v-if="!isFinal(job)" :job="job"
          ><EncodedParts :job="job" :time="time"
        /></JobProgress>
        <TranscriptPanel
          v-if="texts.length"
          :tracks="texts"
          :folder="files.folder"
          :revision="job.updatedAt"
          :time="time"
          @seek="seek"
        />
        <JobDetails v-else :job="job" />
      </div>
    </div>
    <TrackList
      v-if="shown && job.result && job.jobType === 'transcode'"
      :job="job"
      @changed="reread"
    />
    <PageViewer v-if="pages.length && files" :pages="pages" :folder="files.folder" />
    <div v-if="job.result && files" class="pair">
      <JobSource :job="job" />
      <JobOutputs :job="job" :files="files" />
    </div>
    <TaskTimeline
      v-if="job.startedAt"
      :attempts="attempts.data.value"
      :error="attempts.error.value"
      @retry="attempts.reread"
    />
    <WebhookList v-if="job.webhookUrl" :job="job" />
    <JobDetails v-if="!shown || texts.length" :job="job" />
  </div>
</template>

<style scoped>
.heading {
  display: grid;
  flex: 1 1 18rem;
  gap: 0.4rem;
  margin-bottom: 0.25rem;
}

.stage {
  display: grid;
  grid-template-columns: 1fr 21rem;
  gap: 1.25rem;

  > .player {
    align-self: start;
    overflow: hidden;
    background: #0b0c10;
  }
}

.side {
  display: flex;
  flex-direction: column;
  grid-column: -2; /* It keeps its place while the player's code loads. */
  gap: 1.25rem;

  > section:last-child {
    flex: 1;
  }
}

@media (width < 60rem) {
  .stage {
    grid-template-columns: 1fr;
  }
}
</style>
