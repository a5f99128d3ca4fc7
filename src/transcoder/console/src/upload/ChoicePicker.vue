<script setup lang="ts">
import { computed } from "vue";
import { api, unwrap } from "../api/client";
import { useReading } from "../api/reading";
import LoadingState from "../parts/LoadingState.vue";
import { choice } from "./choice";

const { data: options, error, reread } = useReading(read, { every: 600 });

async function read() {
  const [presets, types] = await Promise.all([
    unwrap(api.GET("/api/presets")),
    unwrap(api.GET("/api/job-types")),
  ]);
  const fromPresets = presets.map(({ name, description }) => ({
    label: String(name),
    description: String(description ?? ""),
    sets: { jobType: "transcode", preset: String(name) },
  }));
  // A type whose payload has required fields needs more than this page can ask for.
  const fromTypes = types
    .filter((type) => type.takesInput && type.name !== "transcode")
    .filter((type) => !(type.schema.required as string[] | undefined)?.length)
    .map(({ name, description }) => ({
      label: name === "ocr" ? "OCR" : name,
      description,
      sets: { jobType: name, preset: "stream" },
    }));
  const rank = (option: { label: string }) => Number(option.label !== "stream");
  return [...fromPresets.toSorted((a, b) => rank(a) - rank(b)), ...fromTypes];
}

const chosen = computed(() =>
  options.value?.find(
    ({ sets }) => sets.jobType === choice.jobType && sets.preset === choice.preset,
  ),
);
</script>

<template>
  <section>
    <h2 id="choice">What to make</h2>
    <LoadingState v-if="!options && error" what="the presets" :error="error" @retry="reread" />
    <div class="line" role="radiogroup" aria-labelledby="choice">
      <label v-for="option in options" :key="option.label" class="button">
        <input
          type="radio"
          name="choice"
          :checked="option === chosen"
          @change="Object.assign(choice, option.sets)"
        />
        {{ option.label }}
      </label>
    </div>
    <p class="muted">
      {{ chosen?.description }}
      <template v-if="chosen?.label === 'stream'">It plays while it encodes.</template>
    </p>
    <label v-if="choice.jobType === 'ocr'" class="line">
      Languages
      <input
        v-model="choice.languages"
        class="field"
        placeholder="Automatic, or eng, deu"
        spellcheck="false"
      />
    </label>
  </section>
</template>

<style scoped>
/* Room for what is being loaded, so that nothing moves when it comes. */
[role="radiogroup"]:empty {
  min-height: 5rem;
}

p {
  min-height: 3em;
}

.button {
  position: relative;

  input {
    position: absolute;
    inset: -1px;
    width: auto;
    height: auto;
    border-radius: inherit;
    appearance: none;
    cursor: pointer;
  }

  &:has(:checked) {
    border-color: var(--accent);
    background: color-mix(in srgb, var(--accent) 11%, var(--surface));
    box-shadow: 0 0 0 1px var(--accent);
    color: var(--accent);
  }
}
</style>
