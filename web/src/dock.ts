// The terminal's place at the foot of the page, where it stays as the views change.
import { showError, showSuccess } from "./dialog";
import { h } from "./dom";
import { nameOf, outcome, shortId } from "./format";
import { call, v1 } from "./http";
import { icon } from "./icons";
import { refresh } from "./poll";
import type { Branch, Commit } from "./schemas";
import { button, explain } from "./widgets";

export const dock = h("section", { class: "dock card", "aria-label": "Terminal", hidden: true });

/** The terminal that is open. Aborting `life` closes it, and `ended` says that its shell has ended. */
let current: { branch: string; life: AbortController; ended: boolean } | undefined;

const focusList = () => document.querySelector<HTMLElement>("main .list")?.focus();

/** Closes the terminal. Its shell runs on in the machine. */
export function closeTerminal(): void {
  current?.life.abort();
  current = undefined;
  dock.hidden = true;
  dock.replaceChildren();
  focusList();
}

function commit(branch: Branch): void {
  call<Commit>("POST", v1`/branches/${branch.id}/commits`, { body: { message: "From the terminal" } })
    .then(
      ({ id, disk_only }) => showSuccess(`Committed ${shortId(id)}${disk_only ? ", with the disk only" : ""}`),
      showError,
    )
    .finally(refresh);
}

export function openTerminal(branch: Branch): void {
  if (current?.branch === branch.id && !current.ended) {
    dock.querySelector("textarea")?.focus();
    return;
  }
  closeTerminal();
  const own = { branch: branch.id, life: new AbortController(), ended: false };
  current = own;
  const status = h("small", { role: "status" }, h("kbd", {}, "Ctrl-]"), " gives the keyboard back");
  const screen = h("div", { class: "screen mono" });
  const actions = h(
    "div",
    { class: "actions" },
    button({ label: "Commit", icon: "commit", run: () => commit(branch) }),
    button({ label: "Close the terminal", icon: "close", run: closeTerminal }, "bare"),
  );
  dock.replaceChildren(h("header", {}, icon("terminal"), h("h2", {}, nameOf(branch)), status, actions), screen);
  dock.hidden = false;
  screen.tabIndex = -1;
  // A key that is typed before the terminal has loaded must not act as a shortcut.
  screen.addEventListener("keydown", (event) => event.stopPropagation());
  screen.focus();

  // After a failure the focus stays, so that what is still being typed does not act as a shortcut.
  const end = (text: string, byUser = false) => {
    if (own !== current) return;
    own.ended = true;
    status.replaceChildren(text);
    if (byUser && screen.contains(document.activeElement)) focusList();
    refresh();
  };
  import("./terminal")
    .then(({ runTerminal }) => runTerminal(screen, branch.id, focusList, own.life.signal))
    .then(
      (exec) => {
        if (exec?.state === "done") end(`The shell ended (${outcome(exec)}), and was committed`, true);
        else end(explain(exec?.error?.message ?? "the shell ended")[0]);
      },
      (error: unknown) => end(explain(error)[0]),
    );
}
