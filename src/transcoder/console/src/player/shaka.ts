/** Shaka Player and its controls, set up for this service. */

import shaka from "shaka-player/dist/shaka-player.ui-es2021.js";
import "shaka-player/dist/controls.modern.css";
import "./shaka.css";

export { shaka };

// Shaka Player writes its spinner as an SVG string, and would stop at the refusal of Trusted Types.
// This policy drops that string and lets the browser refuse any other: still none becomes markup.
type Policies = { createPolicy(name: string, rules: object): unknown };
(window as { trustedTypes?: Policies }).trustedTypes?.createPolicy("default", {
  createHTML: (text: string) => (/^<(svg|g) /.test(text) ? "" : null),
});

// playback.ts retries, since it can read Retry-After and tell a revoked link from an outage.
// A segment that is not encoded yet sends no byte for several seconds.
const retryParameters = { maxAttempts: 1, baseDelay: 0, connectionTimeout: 20_000, timeout: 0 };

const PLAYER = {
  // The default would show the first seconds, and so all of a short clip, at the lowest rung.
  abr: { defaultBandwidthEstimate: 5_000_000, useNetworkInformation: false },
  manifest: { retryParameters },
  streaming: {
    retryParameters,
    maxDisabledTime: 0, // A rung that answers 503 is being encoded. Another would be no sooner.
    failureCallback: () => {},
  },
};

const { LABEL, LABEL_OR_LANGUAGE } = shaka.ui.Overlay.TrackLabelFormat;

const CONTROLS = {
  controlPanelElements: [
    ...["play_pause", "mute_volume", "time_and_duration", "spacer"],
    ...["captions", "overflow_menu", "fullscreen"],
  ],
  overflowMenuButtons: [
    ...["quality", "language", "chapter", "playback_rate"],
    ...["captions-style", "picture_in_picture"],
  ],
  topControlPanelElements: [],
  alwaysShowVolumeBar: true,
  customContextMenu: false,
  documentPictureInPicture: { enabled: false }, // It writes <style> elements.
  keyboardLargeSeekDistance: 30,
  playbackRates: [0.5, 1, 1.25, 1.5, 2],
  seekBarColors: { played: "#9fa5ff", chapters: "#0b0c10" },
  shortcuts: { take_screenshot: "" },
  showAudioCodec: false,
  showBufferingSpinner: true,
  showVideoCodec: false,
  textTrackLabelFormat: LABEL, // The other formats list only one track of each language.
  trackLabelFormat: LABEL_OR_LANGUAGE,
};

const languages = new Intl.DisplayNames(undefined, { type: "language" });

/** A track that has no title is listed under its language's tag, such as `fr`. */
export function labelOf(label: string, language: string | null): string {
  try {
    return language && label === language ? (languages.of(language) ?? label) : label;
  } catch {
    return label; // It is not a well-formed tag.
  }
}

function nameLanguages(player: shaka.Player) {
  const { variants = [], textStreams = [] } = player.getManifest() ?? {};
  for (const stream of [...variants.map(({ audio }) => audio), ...textStreams]) {
    if (stream?.label) stream.label = labelOf(stream.label, stream.originalLanguage);
  }
}

/** Shaka Player leaves a menu open over the video after a choice. */
function closeMenusOnChoice(frame: HTMLElement, close: () => void) {
  const choice =
    ":is(.shaka-settings-menu, .shaka-sub-menu)" +
    " > button:not(.shaka-overflow-button, .shaka-back-to-overflow-button)";
  // Added during the click, it runs after the menu's own listeners.
  const onClick = ({ target }: Event) =>
    (target as Element)
      .closest(choice)
      ?.parentElement?.addEventListener("click", close, { once: true });
  frame.addEventListener("click", onClick, { capture: true });
}

export async function createPlayer(frame: HTMLElement, video: HTMLVideoElement) {
  shaka.polyfill.installAll();
  const player = new shaka.Player();
  const overlay = new shaka.ui.Overlay(player, frame, video);
  player.configure(PLAYER);
  overlay.configure({ ...CONTROLS, bigButtons: overlay.isMobile() ? ["play_pause"] : [] });
  player.addEventListener("streaming", () => nameLanguages(player));
  closeMenusOnChoice(frame, () => overlay.getControls()?.hideSettingsMenus());
  await player.attach(video);
  return { player, destroy: () => overlay.destroy() };
}
