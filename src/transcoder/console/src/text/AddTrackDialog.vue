<script setup lang="ts">
import { reactive, shallowRef } from "vue";
import type { Job } from "../api/types";
import FormProblem from "../parts/FormProblem.vue";
import { useSubmit } from "../parts/forms";
import ModalDialog from "../parts/ModalDialog.vue";
import { addOutput, languageIn, parseChapters } from "./outputs";

const TITLES = { subtitles: "Add subtitles", transcript: "Transcribe", chapters: "Set chapters" };

const props = defineProps<{ job: Job; kind: keyof typeof TITLES; chaptersName?: string }>();
const emit = defineEmits<{ added: [addition: Job] }>();
const form = reactive({ language: "", label: "", vocabulary: "", chapters: "", timing: "output" });
const file = shallowRef<File>();
const isCut = Boolean(props.job.payload.trim || props.job.payload.clips);

function choose({ target }: Event) {
  file.value = (target as HTMLInputElement).files?.[0];
  form.language ||= languageIn(file.value?.name ?? "");
}

function fields() {
  if (props.kind === "chapters") {
    return { name: props.chaptersName, chapters: parseChapters(form.chapters) };
  }
  const [language, label] = [form.language.trim() || undefined, form.label.trim() || undefined];
  const timing = isCut ? form.timing : undefined;
  if (props.kind === "subtitles") return { input: { part: "track" }, language, label, timing };
  return { language, label, vocabulary: form.vocabulary.trim() || undefined };
}

const { submit, isBusy, problem } = useSubmit(async (close: () => void) => {
  emit("added", await addOutput(props.job.id, { kind: props.kind, ...fields() }, file.value));
  close();
});
</script>

<template>
  <ModalDialog v-slot="{ close }" :title="TITLES[kind]">
    <form class="tight" @submit.prevent="submit(close)">
      <div v-if="kind === 'subtitles'" class="fields">
        <label>
          SRT, WebVTT or ASS file
          <input type="file" accept=".srt,.vtt,.ass,.ssa" required @change="choose" />
        </label>
      </div>
      <div v-if="kind !== 'chapters'" class="fields">
        <label>
          Language
          <input
            v-model="form.language"
            class="field"
            :required="kind === 'subtitles'"
            :placeholder="kind === 'subtitles' ? 'fr, or pt-BR' : 'Detected'"
          />
        </label>
        <label>
          Name in the menu
          <input v-model="form.label" class="field" placeholder="The language's" />
        </label>
      </div>
      <div v-if="kind === 'subtitles' && isCut" class="fields">
        <label>
          Its times are those of
          <select v-model="form.timing" class="field">
            <option value="output">This video, as it was cut</option>
            <option value="source">The uploaded source</option>
          </select>
        </label>
      </div>
      <div v-if="kind === 'transcript'" class="fields">
        <label>
          Names and terms to expect
          <input v-model="form.vocabulary" class="field" placeholder="Postgres, FFmpeg" />
        </label>
      </div>
      <div v-if="kind === 'chapters'" class="fields">
        <label>
          A start and a title on each line
          <textarea
            v-model="form.chapters"
            class="field"
            rows="7"
            required
            :placeholder="'0:00 Welcome\n1:30 The first lesson'"
          />
        </label>
      </div>
      <p class="muted small">
        {{ kind === "subtitles" ? "It replaces a file that was added in that language." : "" }}
        {{ kind === "chapters" && chaptersName ? "They replace the present chapters." : "" }}
        The video is not encoded again, and keeps its links.
      </p>
      <FormProblem :problem="problem" />
      <p>
        <button class="button primary">{{ isBusy ? "Sending…" : "Add" }}</button>
      </p>
    </form>
  </ModalDialog>
</template>
