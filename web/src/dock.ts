// The terminal's place at the foot of the page, where it stays as the views change.
import { complain, tell } from "./dialog";
import { h } from "./dom";
import { nameOf, outcome, shortId } from "./format";
import { call, v1 } from "./http";
import { icon } from "./icons";
import { refresh } from "./poll";
import type { Branch, Commit } from "./schemas";
import { button, explain } from "./widgets";

export const dock = h("section", { class: "dock card", "aria-label": "Terminal", hidden: true });

let current: { branch: string; life: AbortController; ended: boolean } | undefined;

const leave = () => document.querySelector<HTMLElement>("main .list")?.focus();

/** The shell runs on. */
export function closeTerminal(): void {
  current?.life.abort();
  current = undefined;
  dock.hidden = true;
  dock.replaceChildren();
  leave();
}

function commit(branch: Branch): void {
  call<Commit>("POST", v1`/branches/${branch.id}/commits`, { body: { message: "From the terminal" } })
    .then(({ id, disk_only }) => tell(`Committed ${shortId(id)}${disk_only ? ", with the disk only" : ""}`), complain)
    .finally(refresh);
}

export function openTerminal(branch: Branch): void {
  if (current?.branch === branch.id && !current.ended) {
    dock.querySelector("textarea")?.focus();
    return;
  }
  closeTerminal();
  const own = (current = { branch: branch.id, life: new AbortController(), ended: false as boolean });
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
  screen.addEventListener("keydown", (event) => event.stopPropagation()); // no early key may act as a shortcut
  screen.focus();

  // After a failure the focus stays, so that what is still being typed is no shortcut.
  const end = (text: string, asked = false) => {
    if (own !== current) return;
    own.ended = true;
    status.replaceChildren(text);
    if (asked && screen.contains(document.activeElement)) leave();
    refresh();
  };
  import("./terminal")
    .then(({ runTerminal }) => runTerminal(screen, branch.id, leave, own.life.signal))
    .then(
      (exec) => (exec?.state === "done" ? end(`The shell ended (${outcome(exec)}), and was committed`, true) : end(explain(exec?.error?.message ?? "the shell ended")[0])),
      (error: unknown) => end(explain(error)[0]),
    );
}
