/**
 * For `@click.capture` around buttons that change or move when they are pressed. The second click
 * of a double click would otherwise press whatever is there by then.
 */
export function ignoreSecondClick(event: MouseEvent) {
  if (event.detail < 2) return;
  event.stopPropagation();
  event.preventDefault();
}
