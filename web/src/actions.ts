// What a user can do to a branch or a commit. A read-only page offers none of these actions.
import { ask, showError, showSuccess } from "./dialog";
import { openTerminal } from "./dock";
import { h } from "./dom";
import { count, nameOf, shortId } from "./format";
import { call, v1 } from "./http";
import { refresh } from "./poll";
import { go } from "./route";
import type { Branch, Commit } from "./schemas";
import { session } from "./session";
import { type Action, field } from "./widgets";

const nameInput = () => h("input", { placeholder: "Optional", spellcheck: "false", autocomplete: "off" });

const coldBootWarning =
  "The machine has no memory to copy, so only its disk is kept: the new one boots, and its programs do not carry on.";

function fork(ref: string, what: string, diskOnly = false): void {
  const name = nameInput();
  const copies = h("input", { type: "number", min: 1, value: 1, required: true });
  copies.addEventListener("input", () => {
    name.disabled = copies.valueAsNumber > 1;
  });
  ask({
    title: `Fork ${what}`,
    text: diskOnly
      ? `Starts a new sandbox from this disk. ${coldBootWarning}`
      : "Starts a new sandbox with exactly this memory and disk. Its programs carry on where they were.",
    fields: [field("Name", name), field("Copies", copies)],
    verb: "Fork",
    async run() {
      const body = { ref, count: copies.valueAsNumber, name: name.disabled ? "" : name.value.trim() };
      const { items } = await call<{ items: Branch[] }>("POST", v1`/forks`, { body });
      showNewBranch(items[0], `Made ${count(items.length, "fork")}`);
    },
  });
}

/** Asks before it restores a commit. The dialog offers to put the branch `from` to sleep. */
function restore(commit: Commit, from?: Branch): void {
  const name = nameInput();
  const sleep = h("input", { type: "checkbox" });
  const loss = from?.shape.gpu ? ", which ends its programs" : "";
  const canSleep = from && from.state !== "hibernated";
  const sleepChoice = canSleep && h("label", { class: "check" }, sleep, `Then put ${nameOf(from)} to sleep${loss}`);
  const warning = commit.disk_only ? ` ${coldBootWarning}` : "";
  ask({
    title: `Restore ${shortId(commit.id)}`,
    text: `Starts a new branch at this commit, in the same sandbox. Later commits are kept.${warning}`,
    fields: [field("Name", name), sleepChoice],
    verb: "Restore",
    async run() {
      const body = { ref: commit.id, name: name.value.trim(), hibernate: sleep.checked ? from?.id : undefined };
      const restored = await call<Branch>("POST", v1`/restores`, { body });
      showNewBranch(restored, `Restored ${shortId(commit.id)}`);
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
    { label: "Fork", icon: "fork", key: "f", disabled, run: () => fork(branch.id, nameOf(branch), branch.shape.gpu) },
  ];
  return [
    { label: "Terminal", icon: "terminal", key: "t", disabled, run: () => openTerminal(branch) },
    ...(withFork ? forks : []),
    sleepOrWake(branch),
    { label: "Release", icon: "release", key: "x", style: "danger", run: () => release(branch) },
  ];
}

/** Returns the actions on a commit. `viewed` gives the branch that a restore offers to put to sleep. */
export function commitActions(commit: Commit, viewed: () => Branch | undefined): Action[] {
  if (session.readOnly) return [];
  return [
    { label: "Restore", icon: "restore", key: "r", disabled: commit.expired, run: () => restore(commit, viewed()) },
    {
      label: "Fork",
      icon: "fork",
      key: "f",
      style: "primary",
      disabled: commit.expired,
      run: () => fork(commit.id, shortId(commit.id), commit.disk_only),
    },
  ];
}
