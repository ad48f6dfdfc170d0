// What a commit changed: files, with their patches, and processes.
import { appendLazily } from "./chunks";
import { type Child, h } from "./dom";
import { count, lines, oneLine, size } from "./format";
import { get, v1 } from "./http";
import type { Commit, Diff, FileChange, FileInfo, Process } from "./schemas";
import { notice } from "./widgets";

const filesPerPart = 50;
const linesPerPart = 300;
const longestLine = 2000;
/** A patch starts open if it is among the first `openFiles`, and has at most `openLines`. */
const openFiles = 10;
const openLines = 200;

/** The latest diffs are kept by commit, since the daemon may need a VM to make one. */
const cache = new Map<string, Diff>();
const cacheSize = 16;

/** Returns a patch's lines from its first hunk on, without the header that names the files. */
function patchLines(patch: string): string[] {
  const all = patch.replace(/\n$/, "").split("\n");
  const firstHunk = all.findIndex((line) => line.startsWith("@@"));
  return all.slice(Math.max(firstHunk, 0));
}

function patchView(all: string[]): HTMLElement {
  // These are the numbers that the next line has in the old file and in the new file.
  let oldNumber = 0;
  let newNumber = 0;
  const numberCell = (number: number | false) =>
    h("span", { class: "number", "aria-hidden": "true" }, number !== false && String(number));

  function row(line: string): HTMLElement {
    const hunk = /^@@ -(\d+)\S* \+(\d+)/.exec(line);
    if (hunk) {
      oldNumber = Number(hunk[1]);
      newNumber = Number(hunk[2]);
    }
    const kind = { "+": "added", "-": "removed", " ": "same" }[line.charAt(0)] ?? "hunk";
    const inOld = kind === "same" || kind === "removed";
    const inNew = kind === "same" || kind === "added";
    const numbers = [numberCell(inOld && oldNumber), numberCell(inNew && newNumber)];
    if (inOld) oldNumber++;
    if (inNew) newNumber++;
    const text = h("span", {}, lines(line.slice(0, longestLine)), line.length > longestLine && "…");
    return h("div", { class: kind }, ...numbers, text);
  }

  const element = h("div", { class: "patch" });
  appendInParts(element, all, linesPerPart, row);
  return element;
}

/** Appends a view of each item to parent, a part at a time as the user scrolls. */
function appendInParts<T>(
  parent: HTMLElement,
  items: T[],
  perPart: number,
  view: (item: T, index: number) => Child,
): void {
  let shown = 0;
  appendLazily(parent, () => {
    if (shown >= items.length) return undefined;
    const views = items.slice(shown, shown + perPart).map((item, i) => view(item, shown + i));
    shown += perPart;
    return h("div", {}, ...views);
  });
}

/** Says what changed about a file apart from its text, such as its mode or its size. */
function remarks({ before, after, omitted, patch }: FileChange): string {
  const latest = after ?? before;
  const change = (describe: (file: FileInfo) => string) =>
    before && after && describe(before) !== describe(after) && `${describe(before)} → ${describe(after)}`;
  const parts = [
    change((file) => file.type) || (latest?.type !== "file" && latest?.type),
    change((file) => file.target ?? "") || (latest?.target && `to ${latest.target}`),
    change((file) => `mode ${file.mode.toString(8)}`),
    change((file) => `owner ${file.uid}:${file.gid}`),
    omitted,
    !patch && latest?.type === "file" && (change((file) => size(file.size)) || size(latest.size)),
  ];
  return oneLine(parts.filter(Boolean).join(" · "));
}

function fileView(file: FileChange, index: number): Child {
  const all = file.patch ? patchLines(file.patch) : [];
  const tally = (sign: string, kind: string) => {
    const total = all.filter((line) => line.startsWith(sign)).length;
    return total > 0 && h("span", { class: `tally ${kind}` }, `${sign}${total}`);
  };
  const title = [
    h(
      "span",
      { class: `change ${file.change}`, role: "img", "aria-label": file.change, title: file.change },
      { added: "A", changed: "M", removed: "D" }[file.change],
    ),
    h("span", { class: "path mono" }, oneLine(file.path)),
    h("small", {}, remarks(file)),
    tally("+", "added"),
    tally("-", "removed"),
  ];
  if (all.length === 0) return h("div", { class: "file" }, h("div", { class: "line" }, ...title));
  const element = h(
    "details",
    { class: "file", open: index < openFiles && all.length <= openLines },
    h("summary", { class: "line" }, ...title),
  );
  element.addEventListener("toggle", () => element.append(patchView(all)), { once: true });
  return element;
}

function processes(title: string, kind: string, list: Process[]): Child {
  const row = ({ pid, command }: Process) =>
    h(
      "div",
      { class: "file line" },
      h("span", { class: `tally ${kind}` }, String(pid)),
      h("span", { class: "path mono" }, oneLine(command)),
    );
  return (
    list.length > 0 &&
    h("section", {}, h("h3", {}, `${count(list.length, "process", "processes")} ${title}`), ...list.map(row))
  );
}

export async function loadDiff(commit: Commit, signal: AbortSignal): Promise<Child> {
  if (!commit.parent) return notice("Nothing to compare", "This is the first commit.");
  const diff = cache.get(commit.id) ?? (await get<Diff>(v1`/refs/${commit.id}/diff`, signal));
  if (!diff.warnings?.length) cache.set(commit.id, diff);
  for (const old of [...cache.keys()].slice(0, -cacheSize)) cache.delete(old);

  const { files, started, ended } = diff;
  const warnings = [...(diff.warnings ?? []), ...(diff.truncated ? ["More files differ than are listed."] : [])];
  const changed = h("section", {}, h("h3", {}, count(files.length, "file")));
  appendInParts(changed, files, filesPerPart, fileView);
  return h(
    "div",
    { class: "diff" },
    ...warnings.map((text) => h("p", { class: "warning" }, oneLine(text))),
    processes("started", "added", started),
    processes("ended", "removed", ended),
    files.length > 0 && changed,
    files.length + started.length + ended.length === 0 &&
      notice("No changes", `No file ${commit.disk_only ? "" : "or process "}differs from before.`),
  );
}
