<!-- A text track beside the player. The browser's own parser reads the WebVTT. -->
<script setup lang="ts">
import { computed, nextTick, ref, shallowRef, useTemplateRef, watch } from "vue";
import { labelOf, type Output } from "../api/results";
import { count, timecode } from "../format";
import { search, type Cue } from "./search";

const props = defineProps<{ tracks: Output[]; folder: string; revision: string; time: number }>();
defineEmits<{ seek: [seconds: number] }>();

const list = useTemplateRef("list");
const chosenPath = ref<string>();
const path = computed(
  () => (props.tracks.find(({ path }) => path === chosenPath.value) ?? props.tracks[0])?.path,
);
const cues = shallowRef<Cue[]>();
const hasFailed = ref(false);
const query = ref("");
const focused = ref(0);

const found = computed(() => search(cues.value ?? [], query.value));
const playing = computed(() => cues.value?.findLast(({ start }) => start <= props.time + 0.01));

function enable(element: unknown) {
  if (element) (element as HTMLTrackElement).track.mode = "hidden"; // This starts the download.
}

function read({ target }: Event) {
  const parsed = [...((target as HTMLTrackElement).track.cues ?? [])] as VTTCue[];
  hasFailed.value = false;
  cues.value = parsed.map((cue, id) => ({
    id,
    start: cue.startTime,
    text: (cue.getCueAsHTML().textContent ?? "").replace(/\s+/g, " ").trim(),
  }));
}

/** The lines are one stop for the Tab key, since there can be thousands. */
function move(by: number) {
  list.value?.querySelectorAll("button")[focused.value + by]?.focus();
}

watch([path, query], () => (focused.value = 0));

// It follows playback, except while someone is reading or searching it.
watch(playing, async () => {
  await nextTick();
  const line = list.value?.querySelector<HTMLElement>("[aria-current=true]");
  if (!line || query.value || list.value?.matches(":hover, :has(:focus-visible)")) return;
  list.value?.scrollTo({ top: line.offsetTop - list.value.clientHeight / 3 });
});
</script>

<template>
  <section class="card panel" aria-label="Transcript">
    <audio :key="`${folder}${path} ${revision}`" hidden>
      <track :ref="enable" :src="folder + path" @load="read" @error="hasFailed = true" />
    </audio>
    <div class="spread">
      <h2>Transcript</h2>
      <select
        v-if="tracks.length > 1"
        class="field"
        aria-label="Track to read"
        :value="path"
        @change="chosenPath = ($event.target as HTMLSelectElement).value"
      >
        <option v-for="track in tracks" :key="track.path" :value="track.path">
          {{ labelOf(track) }}
        </option>
      </select>
    </div>
    <input
      v-model="query"
      class="field"
      type="search"
      aria-label="Search the transcript"
      placeholder="Search"
    />
    <p v-if="hasFailed" class="muted" role="alert">The track could not be loaded.</p>
    <p class="muted small" :class="{ unseen: !query.trim() }" role="status">
      {{ query.trim() && `${count(found.length, "line")} found` }}
    </p>
    <ol v-if="!hasFailed" ref="list" @keydown.up.prevent="move(-1)" @keydown.down.prevent="move(1)">
      <li
        v-for="({ cue, parts }, at) in found"
        :key="cue.id"
        v-memo="[parts, cue === playing, at === focused]"
      >
        <button
          :aria-current="cue === playing"
          :tabindex="at === focused ? 0 : -1"
          @focus="focused = at"
          @click="$emit('seek', cue.start)"
        >
          <span class="muted small figures">{{ timecode(cue.start) }}</span>
          <span dir="auto">
            <template v-for="(part, index) in parts" :key="index">
              <mark v-if="index % 2" v-text="part" /><span v-else v-text="part" />
            </template>
          </span>
        </button>
      </li>
    </ol>
  </section>
</template>

<style scoped>
section.panel {
  display: flex;
  flex-direction: column;
  gap: 0.6rem;
  padding-bottom: 0.6rem;
}

select {
  max-width: 11rem;
}

ol {
  position: relative;
  flex: 1 1 0;
  min-height: 12rem;
  margin-inline: -0.5rem;
  overflow-y: auto;
  scrollbar-width: thin;
}

button {
  display: flex;
  align-items: baseline;
  gap: 0.7rem;
  width: 100%;
  padding: 0.3rem 0.5rem;
  border: 0;
  border-radius: 8px;
  outline-offset: -2px;
  background: none;
  text-align: start;

  &:hover {
    background: var(--sunken);
  }

  &[aria-current="true"] {
    background: color-mix(in srgb, var(--accent) 11%, transparent);
  }
}

.figures {
  flex: none;
}

mark {
  border-radius: 3px;
  background: #f0bb62;
  color: #191c24;
}
</style>
