/**
 * Keeps a video playing, or says why it cannot.
 *
 * Everything goes through `check`, which reads `_player.json` and then does what is needed: load
 * the video, retry a segment, load it again, or stop. It runs at the start, when the source
 * changes, after an error, and now and then, since a buffered video asks for nothing else and
 * would outlast its link.
 */

import { reactive } from "vue";
import type { Listing } from "../api/types";
import { choicesOf, chooseFirstTracks, preferChosen, restore, type Choices } from "./choices";
import { faultOf, type Fault } from "./faults";
import { isTemporary, JOB_STOPPED, readListing, Refusal, requireFile } from "./listing";
import { labelOf, shaka } from "./shaka";

export interface Source {
  /** The paths of `_player.json` are relative to this. */
  folder: string;
  /** The name or the path of a video. The first is played if this is left out. */
  name?: string;
  /** Changes when a finished job gains or loses an output. */
  revision?: string;
}

const POLL_MS = 10_000;
const RETRY_MS = 2000;
const MAX_RELOADS = 2; // At one position.
const NOT_READY = new Refusal(409, "job_not_completed");
const GIVING_UP = {
  refused: "A part of this video is missing.",
  media: "This browser cannot play this video's format.",
};

export const createStatus = () =>
  reactive({
    poster: undefined as string | undefined,
    problem: "",
    canRetry: false,
    isComplete: true,
    isOffline: false,
    isStalled: true,
  });

export function startPlayback(
  player: shaka.Player,
  video: HTMLVideoElement,
  status: ReturnType<typeof createStatus>,
  source: () => Source,
  autoplay: boolean,
) {
  let loaded: { address: string; revision?: string; added: Set<string> } | undefined;
  let isReady = false;
  let shouldPlay = autoplay;
  let choices: Choices | undefined;
  let fault: Fault | undefined;
  let reloads = { count: 0, time: 0 };
  let turn = 0;
  let timer = 0;

  async function check() {
    clearTimeout(timer);
    const mine = ++turn;
    const { folder, name, revision } = source();
    try {
      const listing = await readListing(folder);
      const chosen = listing.videos.find((each) => !name || [each.name, each.path].includes(name));
      if (!chosen) throw listing.complete ? new Refusal(404, "file_not_found") : NOT_READY;
      const address = folder + chosen.path;
      if (fault?.kind === "media") await requireFile(address);
      if (mine !== turn) return;
      const poster = listing.poster ? folder + listing.poster : undefined;
      Object.assign(status, { poster, isComplete: listing.complete, isOffline: false });
      // While a job runs, the service puts only a short buffer ahead of its other work.
      player.configure("streaming.bufferingGoal", listing.complete ? 30 : 10);

      // A job that completes keeps its tracks, so its first revision needs no loading.
      const isCurrent = loaded?.address === address && (loaded.revision ?? revision) === revision;
      if (isCurrent && fault && isHopeless(fault)) return;
      const canGoOn = isCurrent && (!fault || canRetry(fault));
      fault = undefined;
      schedule(listing.complete ? POLL_MS : 2 * RETRY_MS);
      if (loaded && canGoOn) {
        loaded.revision = revision;
        if (isReady) await addTracks(folder, listing, chosen.kind === "hls");
      } else {
        await load(address, chosen.contentType, revision, () =>
          addTracks(folder, listing, chosen.kind === "hls"),
        );
      }
    } catch (error) {
      if (mine === turn) onRefusal(error instanceof Refusal ? error : new Refusal());
    }
  }

  function schedule(ms: number) {
    clearTimeout(timer);
    const isIdle = () => isReady && video.paused && status.isComplete && !fault; // Until it plays.
    timer = window.setTimeout(() => isIdle() || check(), ms);
  }

  function onRefusal({ status: answer, code, message }: Refusal) {
    status.isOffline = isTemporary(answer);
    if (!status.isOffline) stop(message, !code || code === JOB_STOPPED);
    if (status.isOffline || code === NOT_READY.code) schedule(RETRY_MS);
  }

  const canRetry = ({ kind, isOfSegment }: Fault) =>
    kind === "temporary" && isOfSegment && isReady && player.retryStreaming();

  /** Stops if loading again has not helped. A running job may have been planned again. */
  function isHopeless({ kind }: Fault) {
    if (kind === "temporary" || (kind === "refused" && !status.isComplete)) return false;
    const time = isReady ? video.currentTime : (choices?.time ?? 0);
    reloads = { count: Math.abs(time - reloads.time) < 1 ? reloads.count + 1 : 1, time };
    if (reloads.count <= MAX_RELOADS) return false;
    stop(GIVING_UP[kind], true);
    return true;
  }

  function leave() {
    if (isReady) choices = choicesOf(player, video);
    [loaded, isReady, fault] = [undefined, false, undefined];
  }

  function stop(problem: string, canRetry: boolean) {
    leave();
    reloads.count = 0;
    Object.assign(status, { problem, canRetry, poster: undefined });
    player.unload().catch(() => {}); // A later load interrupts it.
  }

  async function load(
    address: string,
    type: string,
    revision: string | undefined,
    add: () => Promise<unknown>,
  ) {
    leave();
    const mine = (loaded = { address, revision, added: new Set() });
    Object.assign(status, { problem: "", isStalled: true });
    if (choices) preferChosen(player, choices);
    try {
      await player.load(new URL(address, location.href).href, choices?.time, type);
      if (loaded === mine) await add();
    } catch (error) {
      if (loaded === mine) onError(error as shaka.util.Error);
      return;
    }
    if (loaded !== mine) return;
    restore(player, choices);
    isReady = true;
    status.isStalled = player.isBuffering();
    // A pause interrupts play(), and a browser may forbid it. Neither is an error.
    if (shouldPlay) video.play().catch(() => {});
  }

  /** Adds what the video's own file or playlist does not list. One that fails waits for the next check. */
  function addTracks(folder: string, listing: Listing, isStream: boolean) {
    const added = loaded?.added;
    async function add(path: string | null, run: (address: string) => Promise<unknown>) {
      if (!path || !added || added.has(path)) return;
      added.add(path);
      await run(folder + path).catch(() => added.delete(path));
    }
    void add(listing.storyboard, (address) => player.addThumbnailsTrack(address, "text/vtt"));
    void add(listing.chapters, (address) => player.addChaptersTrack(address, "und", "text/vtt"));
    const subtitles = (isStream ? [] : listing.subtitles).map(({ path, label, language }) =>
      add(path, (address) =>
        player.addTextTrackAsync(
          address,
          language ?? "und",
          "subtitles",
          "text/vtt",
          "",
          labelOf(label, language),
        ),
      ),
    );
    return Promise.all(subtitles);
  }

  function onError(error: shaka.util.Error) {
    if (!loaded) return;
    const latest = faultOf(error);
    // Video, audio and subtitles fail together. The fault that needs the most done is kept.
    const isFirst = !fault;
    if (!fault || (fault.kind === "temporary" && fault.isOfSegment)) fault = latest;
    const isLikelyFinal = latest.kind !== "temporary" && isReady;
    if (isFirst) schedule(latest.retryAfterMs ?? (isLikelyFinal ? 200 : RETRY_MS / 2));
  }

  player.addEventListener("error", (event) => {
    const error = (event as CustomEvent<shaka.util.Error>).detail;
    if (error.severity === shaka.util.Error.Severity.CRITICAL) onError(error);
  });
  player.addEventListener("streaming", () => chooseFirstTracks(player));
  player.addEventListener("buffering", () => (status.isStalled = player.isBuffering()));
  // An error and a new load also pause the element, which is not the viewer's choice.
  for (const type of ["play", "pause"]) {
    video.addEventListener(type, () => isReady && !video.error && (shouldPlay = !video.paused));
  }
  video.addEventListener("play", () => isReady && !fault && check());
  void check();

  return {
    check,
    end() {
      turn++;
      loaded = undefined;
      clearTimeout(timer);
    },
  };
}
