<script setup lang="ts">
import { computed, reactive } from "vue";
import { api, ofJob, unwrap } from "../api/client";
import { outputsOf } from "../api/results";
import type { Caller, Job, Link } from "../api/types";
import FormProblem from "../parts/FormProblem.vue";
import { secondsIn, useSubmit } from "../parts/forms";
import { DAY, lifetimesFor, namesToOpen, shareable } from "./links";

const props = defineProps<{ job: Job; caller: Caller; shown?: string }>();
const emit = defineEmits<{ made: [link: Link] }>();

const outputs = computed(() => shareable(props.job));
const form = reactive({
  name: props.shown ?? outputs.value[0]?.name,
  ttlSeconds: Math.min(DAY, props.caller.maxLinkSeconds) as number | null,
  viewer: "",
  start: "",
  end: "",
  maxResolution: undefined as number | undefined,
});
const chosen = computed(() => outputs.value.find(({ name }) => name === form.name));
const isStream = computed(() => chosen.value?.kind === "hls");
const resolutions = computed(() => {
  const stream = outputsOf(props.job, "hls").find(({ name }) => name === form.name);
  return (stream?.renditions ?? []).map(({ width, height }) => Math.min(width, height));
});

const { submit, problem } = useSubmit(async () => {
  if (!chosen.value) return;
  const limits = isStream.value && {
    start: secondsIn(form.start),
    end: secondsIn(form.end),
    maxResolution: form.maxResolution,
  };
  const body = {
    ttlSeconds: form.ttlSeconds,
    outputs: namesToOpen(props.job, chosen.value),
    viewer: form.viewer.trim() || undefined,
    ...limits,
  };
  emit("made", await unwrap(api.POST("/api/jobs/{id}/links", { ...ofJob(props.job.id), body })));
});
</script>

<template>
  <form class="tight" @submit.prevent="submit">
    <div class="fields">
      <label>
        Output
        <select v-model="form.name" class="field">
          <option v-for="{ name } in outputs" :key="name">{{ name }}</option>
        </select>
      </label>
      <label>
        Lasts
        <select v-model="form.ttlSeconds" class="field">
          <option v-for="[seconds, name] in lifetimesFor(caller)" :key="name" :value="seconds">
            {{ name }}
          </option>
        </select>
      </label>
      <label>Viewer<input v-model="form.viewer" class="field" placeholder="Anyone" /></label>
    </div>
    <details v-if="isStream">
      <summary>Limit the time or the quality</summary>
      <div class="fields">
        <label>From<input v-model="form.start" class="field" placeholder="0:00" /></label>
        <label>To<input v-model="form.end" class="field" placeholder="The end" /></label>
        <label v-if="resolutions.length > 1">
          Highest quality
          <select v-model="form.maxResolution" class="field">
            <option :value="undefined">Any</option>
            <option v-for="lines in resolutions" :key="lines" :value="lines">{{ lines }}p</option>
          </select>
        </label>
      </div>
    </details>
    <FormProblem :problem="problem" />
    <p><button class="button primary">Make a link</button></p>
  </form>
</template>
