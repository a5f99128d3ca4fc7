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
    audio: active(player.getAudioTracks())?.label,
    height: isAutomatic ? undefined : active(player.getVideoTracks())?.height,
    subtitles: active(player.getTextTracks())?.label,
  };
}

/** Tracks are found by label, since their ids change when one is added or removed. */
export function restore(player: shaka.Player, choices: Choices) {
  const audio = player.getAudioTracks().find(({ label }) => label === choices.audio);
  if (audio && !audio.active) player.selectAudioTrack(audio);
  const rung = player.getVideoTracks().find(({ height }) => height === choices.height);
  player.configure("abr.enabled", !rung);
  if (rung) player.selectVideoTrack(rung, true);
  const subtitles = player.getTextTracks().find(({ label }) => label === choices.subtitles);
  if (subtitles) player.selectTextTrack(subtitles);
  if (choices.rate !== 1) player.trickPlay(choices.rate, false);
}
