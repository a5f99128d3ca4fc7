<script setup lang="ts">
import { computed, ref, shallowRef, useTemplateRef } from "vue";
import { useRouter } from "vue-router";
import { api, postJob, unwrap } from "../api/client";
import { useReading } from "../api/reading";
import type { Job } from "../api/types";
import { nameOf } from "../jobs/wording";
import FormProblem from "../parts/FormProblem.vue";
import { useSubmit } from "../parts/forms";
import VideoPlayer from "../player/VideoPlayer.vue";
import { introClipsOf, payloadOf, type Look, type Marks, type OutputRequest } from "./edits";
import FramePreview from "./FramePreview.vue";
import LookFields from "./LookFields.vue";
import RangeList from "./RangeList.vue";

const props = defineProps<{ job: Job; folder: string }>();
const router = useRouter();
const { data: presets } = useReading(() => unwrap(api.GET("/api/presets")), { every: 600 });

const player = useTemplateRef("player");
const rangeList = useTemplateRef("rangeList");
const ranges = ref<Marks[]>([{ start: "", end: "" }]);
const look = ref<Look>({
  aspect: "",
  fit: "cover",
  position: "bottom-right",
  width: 0.15,
  opacity: 1,
});
const logo = shallowRef<{ file: File; image: ImageBitmap }>();
const preset = ref("");

const presetNamed = (wanted: unknown) => presets.value?.find(({ name }) => name === wanted);

const isAlreadyStyled = computed(() => {
  const { payload } = props.job;
  const {
    watermark,
    aspect,
    outputs = [],
  }: Job["payload"] = { ...presetNamed(payload.preset), ...payload };
  return Boolean(watermark || aspect) || (outputs as OutputRequest[]).some((each) => each.aspect);
});

const { submit, isBusy, problem } = useSubmit(async () => {
  const payload = payloadOf(props.job, {
    ranges: ranges.value,
    look: look.value,
    outputs: presetNamed(preset.value)?.outputs as OutputRequest[] | undefined,
    introClips: introClipsOf(presetNamed(props.job.payload.preset)),
    hasLogo: Boolean(logo.value),
    seconds: player.value?.video?.duration || Infinity,
  });
  const made = await postJob("/api/jobs", payload, { logo: logo.value?.file });
  await router.push(`/jobs/${made.id}`);
});
</script>

<template>
  <div class="stack">
    <div class="tight">
      <h1>
        Edit <bdi>{{ nameOf(job) }}</bdi>
      </h1>
      <p class="muted">
        This makes a new job from the source.
        <RouterLink :to="`/jobs/${job.id}`">This job</RouterLink>
        stays as it is.
      </p>
    </div>
    <div class="editor" @input="problem = ''">
      <div class="stack">
        <VideoPlayer ref="player" class="card" :folder="folder" @keydown="rangeList?.onKey" />
        <RangeList
          ref="rangeList"
          v-model="ranges"
          :position="() => player?.video?.currentTime ?? 0"
        />
      </div>
      <form class="card panel" @submit.prevent="submit">
        <h2>The new video</h2>
        <FramePreview :video="player?.video" :logo="logo?.image" :look="look" />
        <p v-if="isAlreadyStyled" class="muted small">
          This frame already has this job's logo or shape. A new one replaces it, from the source.
        </p>
        <LookFields v-model="look" v-model:logo="logo" />
        <div class="fields">
          <label>
            Outputs
            <select v-model="preset" class="field">
              <option value="">As in this job</option>
              <option v-for="{ name } in presets" :key="String(name)">{{ name }}</option>
            </select>
          </label>
        </div>
        <FormProblem :problem="problem" />
        <button class="button primary" :disabled="!presets">
          {{ isBusy ? "Sending…" : "Make the new job" }}
        </button>
      </form>
    </div>
  </div>
</template>

<style scoped>
.editor {
  display: grid;
  grid-template-columns: 1fr 22rem;
  align-items: start;
  gap: 1.25rem;

  @media (width < 60rem) {
    grid-template-columns: 1fr;
  }
}

.editor .player {
  overflow: hidden;
  background: #0b0c10;
}
</style>
