<script setup lang="ts">
import {
  Captions,
  CaptionsOff,
  Languages,
  Maximize,
  Music,
  Pause,
  Play,
  Volume2,
  VolumeX,
} from "@lucide/vue";
import { computed, ref, useTemplateRef } from "vue";
import { timecode } from "../format";
import { isStream, type Media } from "./media";
import MenuButton from "./MenuButton.vue";
import { OFF, usePlayback } from "./playback";
import SeekBar from "./SeekBar.vue";
import { AUTOMATIC, useStream } from "./stream";

const props = defineProps<{ media: Media; autoplay?: boolean; isGrowing?: boolean }>();

const frame = useTemplateRef("frame");
const video = useTemplateRef("video");
const { stream, chooseQuality, chooseAudio, noteError } = useStream(video, () => props.media);
const { playback, toggle, toggleSound, setVolume, seek, show } = usePlayback(video);
const hasVideo = ref(true);
const located = (path?: string) => path && props.media.folder + path;

const qualities = computed<[number, string][]>(() => [
  [AUTOMATIC, "Auto"],
  ...[...stream.qualities.entries()].reverse(),
]);

function toggleFullScreen() {
  if (document.fullscreenElement) return void document.exitFullscreen();
  // An iPhone gives the whole screen only to the video itself.
  const phone = video.value as { webkitEnterFullscreen?: () => void } | null;
  if (document.fullscreenEnabled) void frame.value?.requestFullscreen();
  else phone?.webkitEnterFullscreen?.();
}

function shortcut(event: KeyboardEvent) {
  const isTaken = event.target instanceof HTMLSelectElement;
  if (isTaken || event.ctrlKey || event.metaKey || event.altKey) return;
  const isButton = event.target instanceof HTMLButtonElement;
  const run = {
    k: toggle,
    " ": isButton ? undefined : toggle,
    m: toggleSound,
    f: toggleFullScreen,
    j: () => seek(playback.time - 10),
    l: () => seek(playback.time + 10),
  }[event.key];
  if (run) event.preventDefault();
  run?.();
}
</script>

<template>
  <div
    ref="frame"
    class="player"
    role="group"
    aria-label="Player"
    tabindex="-1"
    @keydown="shortcut"
  >
    <div class="screen">
      <video
        ref="video"
        playsinline
        preload="metadata"
        :autoplay="autoplay"
        :muted="autoplay"
        :poster="located(media.poster)"
        @click="toggle"
        @dblclick="toggleFullScreen"
        @loadeddata="hasVideo = Boolean(video?.videoWidth)"
        @error="noteError"
      >
        <track
          v-for="track in isStream(media) ? [] : media.subtitles"
          :key="track.path"
          kind="subtitles"
          :src="located(track.path)"
          :label="track.label"
          :srclang="track.language"
        />
      </video>
      <div v-if="stream.problem" class="cover problem" role="alert">
        {{ stream.problem }}
        <button class="control" @click="stream.tries++">Try again</button>
      </div>
      <div v-else class="cover">
        <p v-if="playback.isStalled" class="sign words">
          {{ isGrowing ? "Waiting for the encoder…" : "Loading…" }}
        </p>
        <span v-else-if="!hasVideo" class="sign"><Music /></span>
        <span v-else-if="playback.isPaused" class="sign"><Play fill="currentColor" /></span>
      </div>
    </div>

    <div class="bar">
      <SeekBar
        class="position"
        :time="playback.time"
        :length="playback.length"
        :loaded="playback.loaded"
        :storyboard="located(media.storyboard)"
        @seek="seek"
      />
      <button class="control" :aria-label="playback.isPaused ? 'Play' : 'Pause'" @click="toggle">
        <component :is="playback.isPaused ? Play : Pause" fill="currentColor" />
      </button>
      <button
        class="control"
        :aria-label="playback.volume ? 'Mute' : 'Unmute'"
        @click="toggleSound"
      >
        <component :is="playback.volume ? Volume2 : VolumeX" />
      </button>
      <input
        class="volume"
        type="range"
        aria-label="Volume"
        max="1"
        step="0.05"
        :value="playback.volume"
        @input="setVolume(($event.target as HTMLInputElement).valueAsNumber)"
      />
      <span class="time">
        {{ timecode(playback.time) }} / {{ timecode(playback.length) }}
        {{ isGrowing ? "so far" : "" }}
      </span>
      <MenuButton
        v-if="stream.sounds.length > 1"
        label="Audio"
        :options="[...stream.sounds.entries()]"
        :model-value="stream.sound"
        @update:model-value="chooseAudio"
      >
        <Languages />
      </MenuButton>
      <MenuButton
        v-if="playback.subtitles.length"
        label="Subtitles"
        :options="[[OFF, 'Off'], ...playback.subtitles]"
        :model-value="playback.showing"
        @update:model-value="show"
      >
        <component :is="playback.showing === OFF ? CaptionsOff : Captions" />
      </MenuButton>
      <MenuButton
        v-if="stream.qualities.length && hasVideo"
        label="Quality"
        :options="qualities"
        :model-value="stream.chosen"
        @update:model-value="chooseQuality"
      >
        <span v-if="stream.chosen === AUTOMATIC" class="automatic">Auto</span>
        {{ stream.qualities[stream.chosen] ?? stream.qualities[stream.playing] }}
      </MenuButton>
      <button class="control" aria-label="Full screen" @click="toggleFullScreen">
        <Maximize />
      </button>
    </div>
  </div>
</template>

<style scoped>
.player {
  display: flex;
  flex-direction: column;
  container-type: inline-size;
  outline: none;
  background: #0b0c10;
  color: #fff;
  font-variant-numeric: tabular-nums;

  :deep(:focus-visible) {
    outline-color: #fff;
    outline-offset: -2px;
  }
}

.screen {
  position: relative;
  flex: auto;
  min-height: 0;
  aspect-ratio: 16 / 9;
  width: 100%;
}

video,
.cover {
  position: absolute;
  width: 100%;
  height: 100%;
}

.cover {
  display: grid;
  place-content: center;
  justify-items: center;
  gap: 0.5rem;
  pointer-events: none;
}

.problem {
  padding: 1rem;
  background: #0b0c10;
  text-align: center;
  pointer-events: auto;

  .control {
    border: 1px solid #fff6;
  }
}

.sign {
  display: grid;
  padding: 1rem;
  border-radius: 99px;
  background: #000a;
  font-size: 1.25rem;

  &.words {
    padding-block: 0.4rem;
    font-size: inherit;
  }
}

.bar {
  display: flex;
  flex-wrap: wrap;
  align-items: center;
  padding: 0 0.4rem 0.3rem;
}

.position {
  width: 100%;
  margin: 0 0.5rem -0.2rem;
}

.control {
  display: inline-flex;
  align-items: center;
  gap: 0.3em;
  height: 2.25rem;
  padding: 0 0.6rem;
  border: 0;
  border-radius: 8px;
  background: none;
  font-weight: 500;
  white-space: nowrap;

  &:hover {
    background: #fff2;
  }
}

.volume {
  width: 4.5rem;
  height: 4px;
  margin-right: 0.5rem;
  accent-color: #fff;
  color-scheme: dark;
}

.time {
  flex: 1;
  overflow: hidden;
  padding-left: 0.3rem;
  font-size: 0.8125rem;
  white-space: nowrap;
}

@container (width < 30rem) {
  .volume,
  .automatic {
    display: none;
  }
}
</style>
