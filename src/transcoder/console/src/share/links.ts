/** What a shared link opens, and the ways to hand it out. */

import { resultOf, type Output } from "../api/results";
import type { Caller, Job, Link } from "../api/types";
import { count, dotted, duration, moment, timecode } from "../format";
import { videosOf } from "../job/job";
import { nameOf } from "../jobs/wording";

type Named = Pick<Output, "kind" | "name">;

const HOUR = 3600;
export const DAY = 24 * HOUR;

/** The usual lifetimes, cut to the longest that the service allows. Null is no expiry. */
export function lifetimesFor({ maxLinkSeconds, allowsLastingLinks }: Caller) {
  const allowed = [HOUR, DAY, 7 * DAY, 30 * DAY].map((each) => Math.min(each, maxLinkSeconds));
  const names = new Map<number | null, string>(allowed.map((each) => [each, spanOf(each)]));
  return allowsLastingLinks ? names.set(null, "Until it is revoked") : names;
}

function spanOf(seconds: number): string {
  if (seconds % HOUR) return duration(seconds);
  return seconds % DAY ? count(seconds / HOUR, "hour") : count(seconds / DAY, "day");
}

/** Its videos, and then its other outputs. One output may have several entries in the result. */
export function shareable(job: Job): Named[] {
  const all = [...videosOf(job), ...resultOf(job).outputs];
  return all.filter(({ name }, at) => all.findIndex((first) => first.name === name) === at);
}

/** A video comes with what its player shows, now or later. A stream has its own subtitles. */
export function namesToOpen(job: Job, chosen: Named): string[] {
  if (!videosOf(job).some(({ name }) => name === chosen.name)) return [chosen.name];
  const text = chosen.kind === "hls" ? [] : ["subtitles", "transcript"];
  return [chosen.name, ...["poster", "sprites", "chapters", ...text].map((kind) => `kind:${kind}`)];
}

export function titleOf(link: Link): string {
  const isClip = link.start !== null || link.end !== null;
  return dotted(
    link.viewer,
    link.outputs
      ? link.outputs.filter((name) => !name.startsWith("kind:")).join(", ")
      : "All files",
    isClip &&
      `${timecode(link.start ?? 0)} to ${link.end === null ? "the end" : timecode(link.end)}`,
    link.maxResolution && `up to ${link.maxResolution}p`,
  );
}

export const lifeOf = ({ expiresAt }: Link) =>
  expiresAt ? `Until ${moment(expiresAt)}` : "Until it is revoked";

const escaped = (text: string) => text.replace(/[&<>"]/g, (sign) => `&#${sign.charCodeAt(0)};`);

export function textsOf(job: Job, link: Link): { label: string; text: string }[] {
  const isOpen = ({ kind, name }: Named) =>
    link.outputs?.some((each) => each === name || each === `kind:${kind}`) ?? true;
  const video = videosOf(job).find(isOpen);
  const opened = resultOf(job).outputs.filter(isOpen);
  const path = opened.find(({ name }) => !video || name === video.name)?.path;
  const file = {
    label: video?.kind === "hls" ? "Link to the stream" : "Link to the file",
    text: path ? link.baseUrl + path : (link.playbackUrl ?? link.baseUrl),
  };
  if (!video) return [file];
  const [page, title] = [link.embedUrl, nameOf(job)].map(escaped);
  const snippet = `<iframe src="${page}" title="${title}" width="640" height="360" allow="fullscreen; picture-in-picture"></iframe>`;
  return [
    { label: "Link to watch", text: link.embedUrl },
    file,
    { label: "Embed snippet", text: snippet },
  ];
}
