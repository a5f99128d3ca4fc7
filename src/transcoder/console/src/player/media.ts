/** What a player shows. Each path is relative to `folder`. */
export interface Media {
  folder: string;
  path: string;
  poster?: string;
  storyboard?: string;
  /** For a single file. A stream lists its own. */
  subtitles: { path: string; label: string; language?: string }[];
}

export const isStream = (media: Media) => media.path.endsWith(".m3u8");

/** The link goes after the #, which the browser sends to no server and so to no log. */
export function embedAddress(media: Media): string {
  const { origin, pathname } = new URL(media.folder);
  const fields = new URLSearchParams({ link: pathname.split("/").at(-2) ?? "", path: media.path });
  if (media.poster) fields.set("poster", media.poster);
  if (media.storyboard) fields.set("storyboard", media.storyboard);
  for (const { path, label } of media.subtitles) fields.append("subtitles", `${path} ${label}`);
  return `${origin}/embed#${fields}`;
}

export function embeddedMedia(hash: string): Media | undefined {
  const fields = new URLSearchParams(hash.slice(1));
  // Nothing but plain names, so that an address can reach only what its link opens.
  const plain = (path?: string | null) =>
    path && /^[\w-][\w.~-]*(\/[\w-][\w.-]*)*$/.test(path) ? path : undefined;
  const [link, path] = [plain(fields.get("link")), plain(fields.get("path"))];
  if (!link || !path) return undefined;
  return {
    folder: `/api/links/${link}/`,
    path,
    poster: plain(fields.get("poster")),
    storyboard: plain(fields.get("storyboard")),
    subtitles: fields.getAll("subtitles").flatMap((entry) => {
      const [first, ...label] = entry.split(" ");
      const path = plain(first);
      return path ? { path, label: label.join(" ") } : [];
    }),
  };
}
