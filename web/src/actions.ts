// What a user can do to a branch or a commit. A read-only page offers none of these actions.
import { ask, showError, showSuccess } from "./dialog";
import { openTerminal } from "./dock";
import { h } from "./dom";
import { count, nameOf, shortId } from "./format";
import type { History } from "./history";
import { call, v1 } from "./http";
import { refresh } from "./poll";
import { go } from "./route";
import type { Branch, Commit } from "./schemas";
import { session } from "./session";
import { type Action, field } from "./widgets";

const nameInput = () => h("input", { placeholder: "Optional", spellcheck: "false", autocomplete: "off" });

const coldBootWarning =
  "The machine has no memory to copy, so only its disk is kept: the new one boots, and its programs do not carry on.";

/** Where a new branch starts. */
interface Start {
  ref: string;
  /** What a dialog calls the start, and the branch whose settings the new one takes. */
  name: string;
  viaName: string;
  diskOnly?: boolean;
}

const startAtBranch = (branch: Branch): Start => ({
  ref: branch.id,
  name: nameOf(branch),
  viaName: nameOf(branch),
  diskOnly: branch.shape.gpu,
});

function startAtCommit(commit: Commit, history: History, viewedId?: string): Start {
  const viaId = history.via(commit, viewedId);
  const via = history.branches.find((branch) => branch.id === viaId);
  return {
    ref: `${viaId}@{${commit.id}}`,
    name: shortId(commit.id),
    viaName: via ? nameOf(via) : viaId,
    diskOnly: commit.disk_only,
  };
}

const inherits = (start: Start) => `It takes its settings from ${start.viaName}.`;

function fork(start: Start): void {
  const name = nameInput();
  const copies = h("input", { type: "number", min: 1, value: 1, required: true });
  copies.addEventListener("input", () => {
    name.disabled = copies.valueAsNumber > 1;
  });
  const effect = start.diskOnly
    ? `Starts a new sandbox from this disk. ${coldBootWarning}`
    : "Starts a new sandbox with exactly this memory and disk. Its programs carry on where they were.";
  ask({
    title: `Fork ${start.name}`,
    text: `${effect} ${inherits(start)}`,
    fields: [field("Name", name), field("Copies", copies)],
    verb: "Fork",
    async run() {
      const body = { ref: start.ref, count: copies.valueAsNumber, name: name.disabled ? "" : name.value.trim() };
      const { items } = await call<{ items: Branch[] }>("POST", v1`/forks`, { body });
      showNewBranch(items[0], `Made ${count(items.length, "fork")}`);
    },
  });
}

/** Asks before it restores a commit. The dialog offers to put the branch `from` to sleep. */
function restore(start: Start, from?: Branch): void {
  const name = nameInput();
  const sleep = h("input", { type: "checkbox" });
  const loss = from?.shape.gpu ? ", which ends its programs" : "";
  const canSleep = from && from.state !== "hibernated";
  const sleepChoice = canSleep && h("label", { class: "check" }, sleep, `Then put ${nameOf(from)} to sleep${loss}`);
  const warning = start.diskOnly ? ` ${coldBootWarning}` : "";
  ask({
    title: `Restore ${start.name}`,
    text: `Starts a new branch at this commit, in the same sandbox. Later commits are kept. ${inherits(start)}${warning}`,
    fields: [field("Name", name), sleepChoice],
    verb: "Restore",
    async run() {
      const body = { ref: start.ref, name: name.value.trim(), hibernate: sleep.checked ? from?.id : undefined };
      const restored = await call<Branch>("POST", v1`/restores`, { body });
      showNewBranch(restored, `Restored ${start.name}`);
    },
  });
}

function showNewBranch(branch: Branch | undefined, text: string): void {
  showSuccess(text);
  go({ ref: branch?.id });
  refresh();
}

function release(branch: Branch): void {
  ask({
    title: `Release ${nameOf(branch)}?`,
    text: "This ends the machine for good. The next collection frees the commits that no other branch or tag keeps.",
    verb: "Release",
    danger: true,
    async run() {
      await call("DELETE", v1`/branches/${branch.id}`);
      showSuccess(`Released ${nameOf(branch)}`);
      refresh();
    },
  });
}

async function changeState(branch: Branch, verb: "hibernate" | "resume", done: string): Promise<void> {
  await call("POST", v1`/branches/${branch.id}/${verb}`).finally(refresh);
  showSuccess(`${nameOf(branch)} ${done}`);
}

function putToSleep(branch: Branch): void {
  const run = () => changeState(branch, "hibernate", "is asleep");
  const text = "The machine has a GPU, so only its disk is kept. Its programs end, and it boots when it wakes.";
  if (branch.shape.gpu) ask({ title: `Put ${nameOf(branch)} to sleep?`, text, verb: "Sleep", danger: true, run });
  else run().catch(showError);
}

function wake(branch: Branch): void {
  const boots = branch.shape.gpu && branch.state === "hibernated";
  changeState(branch, "resume", boots ? "has booted from its disk" : "is awake").catch(showError);
}

export const sleepOrWake = (branch: Branch): Action =>
  branch.state === "hibernated" || branch.state === "suspended"
    ? { label: "Wake", icon: "wake", key: "s", run: () => wake(branch) }
    : { label: "Sleep", icon: "sleep", key: "s", disabled: branch.state === "creating", run: () => putToSleep(branch) };

/** Returns the actions on a branch. With `withFork`, they include a fork of the branch as it is now. */
export function branchActions(branch: Branch, withFork: boolean): Action[] {
  if (session.readOnly) return [];
  const disabled = branch.state === "creating";
  const forks: Action[] = [
    { label: "Fork", icon: "fork", key: "f", disabled, run: () => fork(startAtBranch(branch)) },
  ];
  return [
    { label: "Terminal", icon: "terminal", key: "t", disabled, run: () => openTerminal(branch) },
    ...(withFork ? forks : []),
    sleepOrWake(branch),
    { label: "Release", icon: "release", key: "x", style: "danger", run: () => release(branch) },
  ];
}

/** Returns the actions on a commit. `viewedId` gives the branch that is viewed when one of them runs. */
export function commitActions(commit: Commit, history: History, viewedId: () => string | undefined): Action[] {
  if (session.readOnly) return [];
  const start = () => startAtCommit(commit, history, viewedId());
  const viewed = () => history.branches.find((branch) => branch.id === viewedId());
  return [
    { label: "Restore", icon: "restore", key: "r", disabled: commit.expired, run: () => restore(start(), viewed()) },
    {
      label: "Fork",
      icon: "fork",
      key: "f",
      style: "primary",
      disabled: commit.expired,
      run: () => fork(start()),
    },
  ];
}
