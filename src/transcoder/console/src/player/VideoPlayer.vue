<script setup lang="ts">
import { Music } from "@lucide/vue";
import { computed, onBeforeUnmount, onMounted, ref, useTemplateRef, watch } from "vue";
import { addKeys } from "./keys";
import { createStatus, startPlayback } from "./playback";
import { createPlayer } from "./shaka";

const props = defineProps<{
  folder: string;
  name?: string;
  revision?: string;
  autoplay?: boolean;
}>();
const emit = defineEmits<{ time: [seconds: number] }>();

const frame = useTemplateRef("frame");
const video = useTemplateRef("video");
const status = createStatus();
const hasVideo = ref(true);
let playback: ReturnType<typeof startPlayback> | undefined;
let created: ReturnType<typeof createPlayer> | undefined;

const activity = computed(() => {
  if (!status.isStalled) return "";
  if (status.isOffline) return "The service cannot be reached. Reconnecting…";
  return status.isComplete ? "" : "Waiting for the encoder…";
});

onMounted(async () => {
  if (!frame.value || !video.value) return;
  video.value.muted = props.autoplay;
  addKeys(frame.value, video.value);
  const { player } = await (created = createPlayer(frame.value, video.value));
  if (!video.value) return; // The page was left meanwhile.
  playback = startPlayback(player, video.value, status, () => props, props.autoplay);
});

onBeforeUnmount(async () => {
  playback?.end();
  await (await created)?.destroy();
});

const check = () => playback?.check();
watch([() => props.folder, () => props.name, () => props.revision], check);

defineExpose({ video });
</script>

<template>
  <div class="player" :class="{ stopped: status.problem }">
    <!-- Shaka Player adds its own classes and children to this element. -->
    <div ref="frame" class="frame" role="group" aria-label="Player">
      <video
        ref="video"
        playsinline
        :poster="status.poster"
        @loadeddata="hasVideo = Boolean(video?.videoWidth)"
        @timeupdate="emit('time', video?.currentTime ?? 0)"
        @seeking="emit('time', video?.currentTime ?? 0)"
      />
      <div v-if="status.problem" class="cover problem" role="alert">
        {{ status.problem }}
        <button v-if="status.canRetry" @click="check">Try again</button>
      </div>
      <div v-else-if="!hasVideo && !status.poster" class="cover"><Music /></div>
      <p v-if="activity && !status.problem" class="activity" role="status">{{ activity }}</p>
    </div>
  </div>
</template>

<style scoped>
.player {
  position: relative;
  container-type: inline-size;
  isolation: isolate;
  aspect-ratio: 16 / 9;
  width: 100%;
  min-height: 13rem;
  background: #0b0c10;
  color: #fff;
}

.frame,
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
  gap: 0.75rem;
  pointer-events: none;

  .lucide {
    font-size: 2rem;
  }
}

.frame > .problem {
  box-sizing: border-box; /* Shaka Player's style sheet resets it. */
  padding: 1rem;
  background: #0b0c10;
  text-align: center;
  pointer-events: auto;

  button {
    padding: 0.4rem 0.8rem;
    border: 1px solid #fff6;
    border-radius: 8px;
    background: none;
  }
}

.stopped :deep(.frame > [class*="shaka-"]:not(video)) {
  display: none;
}

.activity {
  position: absolute;
  z-index: 1;
  inset: 0.75rem 0.75rem auto;
  width: fit-content;
  margin: auto;
  padding: 0.3rem 0.9rem;
  border-radius: 99px;
  background: #000;
  pointer-events: none;
}
</style>
