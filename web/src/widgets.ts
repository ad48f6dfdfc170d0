// The small parts that several views share.
import { type Child, h } from "./dom";
import { lines, oneLine } from "./format";
import { ApiError } from "./http";
import { type Icon, icon } from "./icons";
import type { Branch, Commit } from "./schemas";

export interface Action {
  label: string;
  icon: Icon;
  key?: string;
  style?: "primary" | "danger";
  disabled?: boolean;
  /** Only for a button that switches something on and off. */
  pressed?: boolean;
  run: () => void;
}

/** A bare button shows only its icon. A button in a list is bare too, and Tab skips it, since it has a key. */
export function button(action: Action, look: "full" | "bare" | "in-list" = "full") {
  return h(
    "button",
    {
      type: "button",
      class: `button ${action.style ?? ""} ${look === "full" ? "" : "bare"}`,
      title: action.key ? `${action.label} (${action.key})` : action.label,
      "aria-label": action.label,
      "aria-keyshortcuts": action.key,
      "aria-disabled": action.disabled && "true",
      "aria-pressed": action.pressed?.toString(),
      tabindex: look === "in-list" ? -1 : undefined,
      onclick: (event) => {
        event.stopPropagation();
        if (!action.disabled) action.run();
      },
    },
    icon(action.icon),
    look === "full" && h("span", {}, action.label),
  );
}

export const state = (branch: Branch) =>
  h("span", { class: `state ${branch.state}`, title: branch.reason && oneLine(branch.reason) }, branch.state);

/** Returns each entry of labels or metadata as key=value. */
export const pairs = (values?: Record<string, string> | null) =>
  Object.entries(values ?? {}).map(([key, value]) => oneLine(`${key}=${value}`));

export const labels = (branch: Branch) =>
  pairs(branch.labels).map((pair) => h("span", { class: "chip", title: pair }, pair));

/** Says where a branch is, as far as it has a region or a host. */
export const regionAndHost = ({ region, host }: Branch) =>
  [...(region ? [`region ${region}`] : []), ...(host ? [`host ${host}`] : [])].map(oneLine);

export const notUploaded = (commit: Commit) =>
  commit.uploaded === false &&
  h("span", { class: "badge warn", title: "It is not in S3, and would be lost with its host" }, "not uploaded");

export const diskOnly = (commit: Commit) =>
  commit.disk_only &&
  h("span", { class: "badge", title: "It holds no memory, so whatever starts from it boots" }, "disk only");

/** Shows what stands between backticks as code. */
export const prose = (text: string): Child[] =>
  lines(text)
    .split("`")
    .map((part, i) => (i % 2 ? h("code", {}, part) : part));

export const notice = (title: string, detail = "", ...rest: Child[]) =>
  h("div", { class: "notice" }, h("strong", {}, title), detail && h("p", {}, ...prose(detail)), ...rest);

export const waiting = (text: string) => h("div", { class: "notice waiting" }, h("span", { class: "spinner" }), text);

/** Gives an error's cause, and the next step. */
export function explain(error: unknown): [string, string] {
  const cause = oneLine(error instanceof Error ? error.message : String(error));
  return [cause.charAt(0).toUpperCase() + cause.slice(1), error instanceof ApiError ? error.hint : ""];
}

export const failure = (error: unknown, retry: () => void) =>
  notice(...explain(error), button({ label: "Try again", icon: "restore", run: retry }));

/** Returns a search box. `changed` gets its text in lower case, and `leave` moves the focus on. */
export function searchBox(label: string, changed: (text: string) => void, leave: () => void) {
  const input = h("input", { type: "search", placeholder: label, "aria-label": label, spellcheck: "false" });
  input.addEventListener("input", () => changed(input.value.trim().toLowerCase()));
  input.addEventListener("keydown", (event) => {
    // Escape first empties the box, which the browser does by itself.
    const leaves = event.key === "Enter" || event.key === "ArrowDown" || (event.key === "Escape" && !input.value);
    if (!leaves) return;
    event.preventDefault();
    leave();
  });
  return {
    input,
    element: h("label", { class: "search" }, icon("search"), input, h("kbd", { "aria-hidden": "true" }, "/")),
  };
}

export const field = (label: string, input: HTMLElement) => h("label", { class: "field" }, label, input);
