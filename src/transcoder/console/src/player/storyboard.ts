/** The thumbnails for scrubbing: WebVTT cues that each point at a part of a sheet. */

export interface Thumbnail {
  start: number;
  url: string;
  x: number;
  y: number;
  width: number;
  height: number;
}

const CUE = /^([\d:.]+) --> .*\r?\n(.+)#xywh=(\d+),(\d+),(\d+),(\d+)/gm;

export async function loadStoryboard(address: string): Promise<Thumbnail[]> {
  const reply = await fetch(address);
  return [...(await reply.text()).matchAll(CUE)].map(([, time = "", sheet = "", ...box]) => {
    const [x = 0, y = 0, width = 0, height = 0] = box.map(Number);
    const start = time.split(":").reduce((seconds, part) => 60 * seconds + Number(part), 0);
    return { start, url: new URL(sheet, reply.url).href, x, y, width, height };
  });
}
