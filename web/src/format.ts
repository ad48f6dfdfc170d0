// Turns values into text for people.
import type { Branch, Commit, Exec, Shape } from "./schemas";

const spelt: Record<string, string> = { "\n": "\\n", "\t": "\\t", "\r": "\\r" };
const spell = (c: string) => spelt[c] ?? `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`;

/** Spells out the characters that would break a line, hide in it or reorder it. */
export const oneLine = (text: string) => text.replace(/[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu, spell);

/** The same, but for newlines and tabs. */
export const lines = (text: string) => text.replace(/(?![\n\t])[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu, spell);

export const shortId = (id: string) => id.slice(0, 8);

export const nameOf = (branch: Branch) => oneLine(branch.name) || branch.id.slice(0, 11);

export const count = (n: number, one: string, many = `${one}s`) => `${n.toLocaleString("en")} ${n === 1 ? one : many}`;

export function size(bytes: number): string {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  const value = bytes / 1024 ** power;
  return `${Number(value.toFixed(value < 10 ? 1 : 0))} ${units[power] ?? ""}`;
}

export function duration(ms: number): string {
  if (ms < 999.5) return `${Number(ms.toFixed(ms < 10 ? 1 : 0))} ms`;
  const s = Math.round(ms / 1000);
  if (s < 60) return `${Number((ms / 1000).toFixed(s < 10 ? 1 : 0))} s`;
  if (s < 3600) return `${Math.floor(s / 60)} min ${s % 60} s`;
  return `${Math.floor(s / 3600)} h ${Math.floor((s % 3600) / 60)} min`;
}

export function ago(time: string): string {
  const minutes = Math.floor((Date.now() - Date.parse(time)) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  return minutes < 48 * 60 ? `${Math.floor(minutes / 60)} h ago` : `${Math.floor(minutes / 1440)} d ago`;
}

const dateTime = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
export const moment = (time: string) => dateTime.format(new Date(time));

export const shape = (s: Shape) => `${s.vcpu ?? 0} vCPU · ${size(s.memory_bytes ?? 0)}${s.gpu ? " · GPU" : ""}`;

export function outcome(o: Commit | Exec): string {
  if (o.timed_out) return "timed out";
  if (o.out_of_memory) return "out of memory";
  return o.signal ? oneLine(o.signal) : `exit ${o.exit_code ?? "?"}`;
}

const kinds: Record<string, string> = {
  spawn: "Spawned",
  hibernate: "Went to sleep",
  manual: "Committed by hand",
  boot: "Booted",
  files: "Changed files",
  resize: "Resized",
  checkpoint: "Kept the machine as it was",
  rollback: "Undid the failed command",
};

/** What a commit did. */
export function subject(c: Commit): string {
  // A desktop commit's message has only the start of a long text.
  if (c.desktop?.text) return `type "${c.desktop.text}"`;
  if (c.desktop?.keys) return `key ${c.desktop.keys}`;
  return c.command || c.message || (Object.hasOwn(kinds, c.kind) && kinds[c.kind]) || c.kind;
}
