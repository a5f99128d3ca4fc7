/** What a viewer has chosen, which must outlast loading the video again. */

import type { shaka } from "./shaka";

export type Choices = ReturnType<typeof choicesOf>;

const active = <Track extends { active: boolean }>(tracks: Track[]) =>
  tracks.find((track) => track.active);

export function choicesOf(player: shaka.Player, video: HTMLVideoElement) {
  const isAutomatic = player.getConfiguration().abr.enabled;
  return {
    time: video.currentTime,
    rate: player.getPlaybackRate() || 1, // It is 0 during a stall.
    audio: active(player.getAudioTracks()),
    height: isAutomatic ? undefined : active(player.getVideoTracks())?.height,
    subtitles: active(player.getTextTracks())?.label, // An id changes when a track is removed.
  };
}

/** Call it once a stream's tracks are known, and before its first segment is fetched. */
export function chooseFirstTracks(player: shaka.Player) {
  // Shaka Player learns the subtitles' offset from a video segment, and only once it has had a text
  // track. With none at the start, subtitles would never show on a video that is fully buffered.
  const [first] = player.getManifest()?.textStreams ?? [];
  const { language, forced } = first ?? {};
  player.configure("preferredText", first ? [{ language, forced, role: "", format: "" }] : []);
}

/** Call it once the video is loaded. It also ends the preferences that were set for loading. */
export function restore(player: shaka.Player, choices?: Choices) {
  const restrictions = { minHeight: 0, maxHeight: Infinity };
  const rung = player.getVideoTracks().find(({ height }) => height && height === choices?.height);
  player.configure({ preferredText: [], abr: { restrictions, enabled: !rung } });
  if (rung && !rung.active) {
    player.selectVideoTrack(rung, true);
    const video = player.getMediaElement();
    if (video && choices) video.currentTime = choices.time; // A paused video keeps its old frame.
  }
  const spoken = active(player.getAudioTracks())?.language;
  const isWanted = ({ label, forced, language }: shaka.extern.TextTrack) =>
    choices ? label === choices.subtitles : forced && language === spoken;
  player.selectTextTrack(player.getTextTracks().find(isWanted));
  if (choices && choices.rate !== 1) player.trickPlay(choices.rate, false);
}

/** Call it before loading. */
export function preferChosen(player: shaka.Player, { audio, height }: Choices) {
  if (height) player.configure("abr.restrictions", { minHeight: height, maxHeight: height });
  if (!audio) return;
  const [usual] = player.getConfiguration().preferredAudio;
  const spoken = { ...usual, language: audio.language, label: "" };
  // The label tells a commentary from the main track of the same language.
  player.configure("preferredAudio", [{ ...spoken, label: audio.label ?? "" }, spoken]);
}
