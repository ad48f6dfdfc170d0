// What a commit changed: files, with their patches, and processes.
import { appendLazily } from "./chunks";
import { type Child, h } from "./dom";
import { count, lines, oneLine, size } from "./format";
import { get, v1 } from "./http";
import type { Commit, Diff, FileChange, Process } from "./schemas";
import { notice } from "./widgets";

const partFiles = 50;
const partLines = 300;
const longestLine = 2000;
/** A patch starts open if it is one of the first few, and this short. */
const openFiles = 10;
const openLines = 200;

/** The last few, since each may take a VM to make. */
const cache = new Map<string, Diff>();
const cacheSize = 16;

function patchLines(patch: string): string[] {
  const all = patch.replace(/\n$/, "").split("\n");
  return all.slice(Math.max(all.findIndex((line) => line.startsWith("@@")), 0));
}

function patchView(all: string[]): HTMLElement {
  const element = h("div", { class: "patch" });
  let [at, before, after] = [0, 0, 0];
  const row = (line: string) => {
    const hunk = /^@@ -(\d+)\S* \+(\d+)/.exec(line);
    if (hunk) [before, after] = [Number(hunk[1]), Number(hunk[2])];
    const kind = { "+": "added", "-": "removed", " ": "same" }[line.charAt(0)] ?? "hunk";
    const number = (shown: boolean, n: () => number) => h("span", { class: "number", "aria-hidden": "true" }, shown && String(n()));
    return h(
      "div",
      { class: kind },
      number(kind === "same" || kind === "removed", () => before++),
      number(kind === "same" || kind === "added", () => after++),
      h("span", {}, lines(line.slice(0, longestLine)), line.length > longestLine && "…"),
    );
  };
  appendLazily(element, () => at < all.length && h("div", {}, ...all.slice(at, (at += partLines)).map(row)));
  return element;
}

/** What changed, beside the text. */
function remarks({ before, after, omitted, patch }: FileChange): string {
  const now = after ?? before;
  const shift = (describe: (file: NonNullable<typeof now>) => string) =>
    before && after && describe(before) !== describe(after) && `${describe(before)} → ${describe(after)}`;
  const said = [
    shift((f) => f.type) || (now?.type !== "file" && now?.type),
    shift((f) => f.target ?? "") || (now?.target && `to ${now.target}`),
    shift((f) => `mode ${f.mode.toString(8)}`),
    shift((f) => `owner ${f.uid}:${f.gid}`),
    omitted,
    !patch && now?.type === "file" && (shift((f) => size(f.size)) || size(now.size)),
  ];
  return oneLine(said.filter(Boolean).join(" · "));
}

function fileView(file: FileChange, index: number): Child {
  const all = file.patch ? patchLines(file.patch) : [];
  const tally = (sign: string, kind: string) => {
    const n = all.filter((line) => line.startsWith(sign)).length;
    return n > 0 && h("span", { class: `tally ${kind}` }, `${sign}${n}`);
  };
  const title = [
    h("span", { class: `change ${file.change}`, role: "img", "aria-label": file.change, title: file.change }, { added: "A", changed: "M", removed: "D" }[file.change]),
    h("span", { class: "path mono" }, oneLine(file.path)),
    h("small", {}, remarks(file)),
    tally("+", "added"),
    tally("-", "removed"),
  ];
  if (all.length === 0) return h("div", { class: "file" }, h("div", { class: "line" }, ...title));
  const element = h("details", { class: "file", open: index < openFiles && all.length <= openLines }, h("summary", { class: "line" }, ...title));
  element.addEventListener("toggle", () => element.append(patchView(all)), { once: true });
  return element;
}

function processes(title: string, kind: string, list: Process[]): Child {
  const row = (p: Process) => h("div", { class: "file line" }, h("span", { class: `tally ${kind}` }, String(p.pid)), h("span", { class: "path mono" }, oneLine(p.command)));
  return list.length > 0 && h("section", {}, h("h3", {}, `${count(list.length, "process", "processes")} ${title}`), ...list.map(row));
}

export async function loadDiff(commit: Commit, signal: AbortSignal): Promise<Child> {
  if (!commit.parent) return notice("Nothing to compare", "This is the first commit.");
  const diff = cache.get(commit.id) ?? (await get<Diff>(v1`/refs/${commit.id}/diff`, signal));
  if (!diff.warnings?.length) cache.set(commit.id, diff);
  for (const old of [...cache.keys()].slice(0, -cacheSize)) cache.delete(old);

  const { files, started, ended } = diff;
  const warnings = [...(diff.warnings ?? []), ...(diff.truncated ? ["More files differ than are listed."] : [])];
  const changed = h("section", {}, h("h3", {}, count(files.length, "file")));
  let at = 0;
  appendLazily(changed, () => at < files.length && h("div", {}, ...files.slice(at, at + partFiles).map((file) => fileView(file, at++))));
  return h(
    "div",
    { class: "diff" },
    ...warnings.map((text) => h("p", { class: "warning" }, oneLine(text))),
    processes("started", "added", started),
    processes("ended", "removed", ended),
    files.length > 0 && changed,
    files.length + started.length + ended.length === 0 && notice("No changes", `No file ${commit.disk_only ? "" : "or process "}differs from before.`),
  );
}
