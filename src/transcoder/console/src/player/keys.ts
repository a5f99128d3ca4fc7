/** The keys that Shaka Player's own shortcuts lack. */

const SECONDS: Record<string, number> = { j: -10, l: 10 };

export function addKeys(frame: HTMLElement, video: HTMLVideoElement) {
  let isUsingPointer = false;

  function onKey(event: KeyboardEvent) {
    if (event.altKey) return event.stopPropagation(); // Alt with an arrow is Back or Forward.
    if (event.ctrlKey || event.metaKey) return;
    // Space presses a button that was reached by keyboard. After a click it plays or pauses.
    if (event.key === " " && isUsingPointer) frame.focus({ preventScroll: true });
    const seconds = SECONDS[event.key.toLowerCase()];
    if (seconds) video.currentTime += seconds;
  }

  frame.addEventListener("pointerdown", () => (isUsingPointer = true), { capture: true });
  frame.addEventListener("keyup", ({ key }) => (isUsingPointer &&= key !== "Tab"));
  frame.addEventListener("keydown", onKey, { capture: true });
}
