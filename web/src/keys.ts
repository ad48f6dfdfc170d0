// The keyboard's shortcuts.
import { show } from "./dialog";
import { h } from "./dom";
import type { Action } from "./widgets";

/** What each key does, by the name that KeyboardEvent.key has for it. */
export type Keys = Record<string, (() => void) | undefined>;

export const keysOf = (actions: Action[]): Keys =>
  Object.fromEntries(actions.filter((action) => !action.disabled).map((action) => [action.key ?? "", action.run]));

/** Acts on keys until the signal aborts. No key acts while the user types, or a dialog is open. */
export function bindKeys(keys: () => Keys, signal: AbortSignal): void {
  const pressed = (event: KeyboardEvent) => {
    const typing = event.target instanceof Element && event.target.closest("input, select, textarea");
    const chord = (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
    if (typing || chord || event.defaultPrevented || document.querySelector("dialog[open]")) return;
    const run = keys()[event.key];
    if (!run) return;
    event.preventDefault();
    run();
  };
  document.addEventListener("keydown", pressed, { signal });
}

const help: [keys: string, does: string][] = [
  ["↑ ↓ j k", "Move in the list"],
  ["Enter", "Open the branch, or the commit"],
  ["/", "Filter the fleet, or find a commit"],
  ["n N", "Next and previous match"],
  ["p", "Go to the parent commit"],
  ["[ ]", "Previous and next branch"],
  ["1 2 3", "Output or screenshot, diff and details"],
  ["f", "Fork"],
  ["r", "Restore the commit"],
  ["s", "Sleep or wake"],
  ["x", "Release"],
  ["v", "Show or hide the live screen"],
  ["t", "Open a terminal"],
  ["Ctrl-]", "Leave the terminal's keyboard"],
  ["Esc", "Back to the list, and then to the fleet"],
  ["d", "Switch the theme"],
];

export function showKeys(): void {
  const rows = help.flatMap(([keys, does]) => [
    h("dt", {}, ...keys.split(" ").map((key) => h("kbd", {}, key))),
    h("dd", {}, does),
  ]);
  show("Keyboard", h("dl", { class: "keys" }, ...rows));
}
