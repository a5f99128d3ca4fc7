/** Tracks and outputs, in a line each. */

import type { Output, VideoTrack, AudioTrack } from "../api/results";
import { bitRate, count, dotted, number } from "../format";

const CODECS: Record<string, string> = { h264: "H.264", opus: "Opus", prores: "ProRes" };
const codec = (name: string) => CODECS[name] ?? name.toUpperCase();

export function videoLine({ width, height, frameRate, hdr, ...video }: VideoTrack): string {
  return dotted(
    codec(video.codec),
    `${width}×${height}`,
    `${number(frameRate)} fps`,
    hdr && `HDR ${hdr.toUpperCase()}`,
    video.encoder === "copy" && "copied",
  );
}

export function audioLine({ channels, sampleRate, language, ...audio }: AudioTrack): string {
  const layout = ["mono", "stereo"][channels - 1] ?? `${channels} channels`;
  return dotted(codec(audio.codec), layout, `${number(sampleRate / 1000)} kHz`, language);
}

/** A plug-in's outputs may use the same field names for other things. */
const isTrack = (track: unknown) =>
  typeof (track as Partial<AudioTrack> | null)?.codec === "string";

export function outputLines(output: Output): string[] {
  const rungs = [output.renditions ?? []].flat().filter(isTrack);
  return [
    ...[output.video ?? []].flat().filter(isTrack).map(videoLine),
    ...rungs.map((rung) => dotted(videoLine(rung), bitRate(rung.averageBandwidth))),
    ...[output.audio ?? []].flat().filter(isTrack).map(audioLine),
    dotted(
      output.thumbnails && count(output.thumbnails, "thumbnail"),
      output.width && `${output.width}×${output.height}`,
      output.label ?? output.title,
      output.language,
      output.cues && count(output.cues, "cue"),
    ),
  ].filter(Boolean);
}
