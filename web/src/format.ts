// Turns values into text for people.
import type { Branch, Commit, Exec, Shape } from "./schemas";

const shortEscapes: Record<string, string> = { "\n": "\\n", "\t": "\\t", "\r": "\\r" };
const escape = (character: string) =>
  shortEscapes[character] ?? `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;

/** Escapes the characters that would break a line, hide in it or reorder it. */
export const oneLine = (text: string) => text.replace(/[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu, escape);

/** Escapes the same characters as oneLine, except newlines and tabs. */
export const lines = (text: string) => text.replace(/(?![\n\t])[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu, escape);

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
  // From 999.5 on, rounding would give "1000 ms".
  if (ms < 999.5) return `${Number(ms.toFixed(ms < 10 ? 1 : 0))} ms`;
  const seconds = Math.round(ms / 1000);
  if (seconds < 60) return `${Number((ms / 1000).toFixed(seconds < 10 ? 1 : 0))} s`;
  const minutes = Math.floor(seconds / 60);
  if (minutes < 60) return `${minutes} min ${seconds % 60} s`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

export function ago(time: string): string {
  const minutes = Math.floor((Date.now() - Date.parse(time)) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  const hours = Math.floor(minutes / 60);
  return hours < 48 ? `${hours} h ago` : `${Math.floor(hours / 24)} d ago`;
}

const dateTime = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
export const moment = (time: string) => dateTime.format(new Date(time));

export const shape = ({ vcpu = 0, memory_bytes = 0, gpu }: Shape) =>
  `${vcpu} vCPU · ${size(memory_bytes)}${gpu ? " · GPU" : ""}`;

/** Says how a command ended. */
export function outcome(command: Commit | Exec): string {
  if (command.timed_out) return "timed out";
  if (command.out_of_memory) return "out of memory";
  return command.signal ? oneLine(command.signal) : `exit ${command.exit_code ?? "?"}`;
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

/** Says what a commit did: its action, its command, its message or else its kind. */
export function subject(commit: Commit): string {
  // A desktop commit's message has only the start of a long text.
  if (commit.desktop?.text) return `type "${commit.desktop.text}"`;
  if (commit.desktop?.keys) return `key ${commit.desktop.keys}`;
  return commit.command || commit.message || (Object.hasOwn(kinds, commit.kind) && kinds[commit.kind]) || commit.kind;
}
