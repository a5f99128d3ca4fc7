/** Feeds a video element, through hls.js if it is given a stream. */

import type Hls from "hls.js";
import { reactive, watch, type Ref } from "vue";
import { isStream, type Media } from "./media";

export const AUTOMATIC = -1;

export function useStream(element: Readonly<Ref<HTMLVideoElement | null>>, media: () => Media) {
  const stream = reactive({
    qualities: [] as string[],
    chosen: AUTOMATIC,
    playing: AUTOMATIC,
    sounds: [] as string[],
    sound: 0,
    problem: "",
    tries: 0,
  });
  let hls: Hls | undefined;
  let position = { time: 0, wasPlaying: false };

  // Subtitles that were not ready when the stream was opened are in a newer master playlist.
  watch(
    () => media().subtitles.length,
    (count) => hls && hls.allSubtitleTracks.length < count && stream.tries++,
  );

  // All getters: with a template ref among them, each update of the job would count as a change.
  const address = () => media().folder + media().path;
  watch([() => element.value, address, () => stream.tries], async ([video], _, onCleanup) => {
    if (!video) return;
    let isCurrent = true;
    onCleanup(() => {
      isCurrent = false;
      if (video.readyState) position = { time: video.currentTime, wasPlaying: !video.paused };
      hls?.destroy();
      hls = undefined;
      video.removeAttribute("src");
      video.load();
    });
    stream.problem = "";
    video.autoplay ||= position.wasPlaying;
    try {
      const library = isStream(media()) ? (await import("hls.js")).default : undefined;
      if (!isCurrent) return;
      if (library?.isSupported()) return attach(library, video);
    } catch {
      stream.problem = "The player could not be loaded. Reload the page.";
      return;
    }
    video.src = address(); // Where hls.js cannot run, HLS is native.
    video.currentTime = position.time;
  });

  function attach(library: typeof Hls, video: HTMLVideoElement) {
    const { Events, ErrorTypes } = library;
    const engine = new library({
      startPosition: position.time, // A playlist that is still growing would start at its end.
      enableWorker: false, // fMP4 needs no transmuxing, and the page's policy allows no worker.
      backBufferLength: 120,
      // The default would show the first seconds, and so all of a short clip, at the lowest rung.
      abrEwmaDefaultEstimate: 5_000_000,
      testBandwidth: false,
    });
    let hasRecovered = false;
    engine.on(Events.MANIFEST_PARSED, (_, { levels }) => {
      stream.qualities = levels.map(({ width, height }) => `${Math.min(width, height)}p`);
      stream.chosen = AUTOMATIC;
    });
    engine.on(Events.AUDIO_TRACKS_UPDATED, (_, { audioTracks }) => {
      stream.sounds = audioTracks.map((track) => track.name);
    });
    engine.on(Events.AUDIO_TRACK_SWITCHING, (_, { id }) => (stream.sound = id));
    engine.on(Events.LEVEL_SWITCHED, (_, { level }) => (stream.playing = level));
    engine.on(Events.ERROR, (_, { fatal, type }) => {
      if (!fatal) return;
      if (type === ErrorTypes.NETWORK_ERROR) {
        stream.problem = "The stream could not be loaded. Its link may have expired.";
      } else if (hasRecovered) {
        stream.problem = "This browser cannot play the stream.";
      } else {
        hasRecovered = true;
        engine.recoverMediaError();
      }
    });
    engine.loadSource(address());
    engine.attachMedia(video);
    hls = engine;
  }

  function chooseQuality(level: number) {
    stream.chosen = level;
    if (hls) hls[level === AUTOMATIC ? "nextLevel" : "currentLevel"] = level;
  }

  function chooseAudio(track: number) {
    if (hls) hls.audioTrack = track;
  }

  function noteError() {
    if (!hls) stream.problem = "The file could not be loaded, or this browser cannot play it.";
  }

  return { stream, chooseQuality, chooseAudio, noteError };
}
