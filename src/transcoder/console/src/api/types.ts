import type { paths } from "./schema";

type Reply<Path extends keyof paths> = paths[Path] extends {
  get: { responses: { 200: { content: { "application/json": { data: infer Data } } } } };
}
  ? Data
  : never;

export type Job = Reply<"/api/jobs/{id}">;
export type Status = Job["status"];
export type Attempt = Reply<"/api/jobs/{id}/attempts">[number];
export type Worker = Reply<"/api/jobs/workers">[number];
export type Stats = Reply<"/api/stats">;
export type Caller = Reply<"/api/caller">;
export type Account = Reply<"/api/accounts/{name}">;
export type Key = Reply<"/api/accounts/{name}/keys">["items"][number];
export type Usage = Reply<"/api/usage">["items"][number];
export type Link = Reply<"/api/jobs/{id}/links">["items"][number];
export type Listing = Reply<"/api/links/{token}/_player.json">;
