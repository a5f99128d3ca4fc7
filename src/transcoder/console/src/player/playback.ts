/** A video element's state, made reactive. */

import { reactive, watch, type Ref } from "vue";

export const OFF = -1;

const EVENTS = ["timeupdate", "durationchange", "progress", "play", "pause", "volumechange"];
const STALLS = ["waiting", "seeking", "canplay", "playing", "seeked", "emptied"];

export function usePlayback(element: Readonly<Ref<HTMLVideoElement | null>>) {
  const playback = reactive({
    time: 0,
    length: 0,
    loaded: 0,
    volume: 1,
    isPaused: true,
    isStalled: false,
    subtitles: [] as [index: number, label: string][],
    showing: OFF,
  });

  function read(video: HTMLVideoElement) {
    const { seekable, buffered, duration } = video;
    const end = (ranges: TimeRanges) => (ranges.length ? ranges.end(ranges.length - 1) : 0);
    Object.assign(playback, {
      time: video.currentTime,
      length: Number.isFinite(duration) ? duration : end(seekable),
      loaded: end(buffered),
      volume: video.muted ? 0 : video.volume,
      isPaused: video.paused,
      isStalled: !video.paused && video.readyState < video.HAVE_FUTURE_DATA,
    });
  }

  function readSubtitles(video: HTMLVideoElement) {
    const tracks = [...video.textTracks].map((track, index) => ({ track, index }));
    const subtitles = tracks.filter(({ track }) => track.kind === "subtitles");
    playback.subtitles = subtitles.map(({ track, index }) => [index, track.label]);
    playback.showing = subtitles.find(({ track }) => track.mode === "showing")?.index ?? OFF;
  }

  watch(element, (video) => {
    if (!video) return;
    for (const type of [...EVENTS, ...STALLS]) video.addEventListener(type, () => read(video));
    for (const type of ["addtrack", "removetrack", "change"]) {
      video.textTracks.addEventListener(type, () => readSubtitles(video));
    }
    read(video);
    readSubtitles(video);
  });

  const withVideo =
    <Given extends unknown[]>(run: (video: HTMLVideoElement, ...given: Given) => unknown) =>
    (...given: Given) =>
      void (element.value && run(element.value, ...given));

  return {
    playback,
    // A pause or a new source interrupts play(), which is no error.
    toggle: withVideo((video) => (video.paused ? video.play().catch(() => {}) : video.pause())),
    toggleSound: withVideo((video) => {
      video.muted = playback.volume > 0;
      video.volume ||= 1;
    }),
    setVolume: withVideo((video, volume: number) => Object.assign(video, { volume, muted: false })),
    seek: withVideo((video, time: number) => {
      video.currentTime = playback.time = Math.min(Math.max(0, time), playback.length);
    }),
    show: withVideo((video, chosen: number) => {
      for (const [index] of playback.subtitles) {
        const track = video.textTracks[index];
        if (track) track.mode = index === chosen ? "showing" : "disabled";
      }
    }),
  };
}
