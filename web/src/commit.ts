// The panel of one commit: its command, and tabs for its output or screenshot, diff and details.
import { commitActions } from "./actions";
import { details } from "./details";
import { loadDiff } from "./diff";
import { type Child, h, update } from "./dom";
import { count, duration, lines, moment, oneLine, outcome, size, subject } from "./format";
import type { History } from "./history";
import { pause } from "./http";
import { type Keys, keysOf } from "./keys";
import { loadOutput } from "./output";
import { loadScreenshot } from "./picture";
import type { Commit } from "./schemas";
import { button, diskOnly, failure, notUploaded, waiting } from "./widgets";

/** What the panel needs from the view around it. */
export interface Context {
  history: History;
  /** Gives the id of the branch that is viewed, which may have been released. */
  viewedId: () => string | undefined;
  select: (commit: string) => void;
}

interface Tab {
  name: string;
  /** How long the selection must rest first, so that a held key does not ask for each commit. */
  restMs: number;
  /** What the tab says while it loads. */
  loadingText: string;
  load: (commit: Commit, signal: AbortSignal, context: Context) => Child | Promise<Child>;
}

/** Loads a commit's output. For a desktop's action, the screenshot comes above the output. */
async function loadResult(commit: Commit, signal: AbortSignal): Promise<Child> {
  if (!commit.desktop) return loadOutput(commit, signal);
  const parts = await Promise.all([loadScreenshot(commit, commit.desktop, signal), loadOutput(commit, signal)]);
  return h("div", {}, ...parts);
}

const tabs = [
  { name: "Output", restMs: 60, loadingText: "Loading", load: loadResult },
  { name: "Diff", restMs: 300, loadingText: "Comparing with the machine before", load: loadDiff },
  { name: "Details", restMs: 0, loadingText: "", load: (commit, _, context) => details(commit, context) },
] as const satisfies Tab[];

const nameFor = (shown: Tab, commit: Commit) => (shown === tabs[0] && commit.desktop ? "Screenshot" : shown.name);

/** The tab that is open. It stays as the user moves between commits and graphs. */
let tab: Tab = tabs[0];

function subjectStyle(commit: Commit): string {
  if (commit.command) return "shell";
  return commit.desktop ? "" : "event";
}

/** Returns the line of badges and figures under a commit's command. */
function facts(commit: Commit, undone: boolean): Child {
  const ran = commit.exit_code !== null;
  const connections = commit.connections ?? [];
  const refused = connections.filter((connection) => !connection.allowed).length;
  const reached = connections.length - refused;
  const figures = [
    ran && `ran ${duration(commit.duration_ms)}`,
    `stored ${size(commit.stored_bytes)}`,
    reached > 0 && count(reached, "connection"),
    moment(commit.created_at),
  ];
  return h(
    "div",
    { class: "facts" },
    ran
      ? h("span", { class: `badge ${commit.exit_code ? "bad" : "good"}` }, outcome(commit))
      : h("span", { class: "badge" }, oneLine(commit.kind)),
    undone && h("span", { class: "badge warn" }, "rolled back"),
    commit.expired && h("span", { class: "badge warn", title: "Retention has dropped its machine" }, "expired"),
    diskOnly(commit),
    notUploaded(commit),
    refused > 0 && h("span", { class: "badge warn" }, `${refused} refused`),
    figures.filter(Boolean).join(" · "),
  );
}

function diskOnlyCaveat(commit: Commit): Child {
  if (!commit.disk_only || commit.expired) return undefined;
  const reason = commit.shape.gpu ? "has a GPU" : "has shut down";
  const text = `The machine ${reason}, so this commit holds its disk and no memory. Whatever starts from it boots.`;
  return h("p", { class: "caveat" }, text);
}

export class CommitPane {
  readonly element: HTMLElement;
  private readonly head = h("header");
  private readonly body = h("div", { class: "body", role: "tabpanel", tabindex: 0 });
  private readonly buttons = tabs.map((each, i) =>
    h("button", { role: "tab", "aria-keyshortcuts": i + 1, onclick: () => this.open(each) }, each.name),
  );
  private commit?: Commit;
  private loading = new AbortController();

  constructor(
    private readonly context: Context,
    signal: AbortSignal,
  ) {
    const strip = h("div", { class: "tabs", role: "tablist" }, ...this.buttons);
    strip.addEventListener("keydown", (event) => {
      const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (!by) return;
      const next = (tabs.findIndex((each) => each === tab) + by) % tabs.length;
      this.buttons.at(next)?.focus();
      this.buttons.at(next)?.click();
    });
    this.element = h("section", { class: "commit card", "aria-label": "Commit" }, this.head, strip, this.body);
    signal.addEventListener("abort", () => this.loading.abort());
  }

  get keys(): Keys {
    const actions = this.commit ? commitActions(this.commit, this.context.history, this.context.viewedId) : [];
    return { ...keysOf(actions), ...Object.fromEntries(tabs.map((each, i) => [i + 1, () => this.open(each)])) };
  }

  focus(): void {
    this.body.focus();
  }

  /** Shows a commit, or brings the header of the commit that is shown up to date. */
  show(commit: Commit): void {
    const isOther = commit.id !== this.commit?.id;
    const screenshotExpired = commit.desktop && commit.expired !== this.commit?.expired;
    this.commit = commit;
    const actions = commitActions(commit, this.context.history, this.context.viewedId).map((action) => button(action));
    const title = h("h2", { class: "mono" }, commit.id.slice(0, 12));
    update(
      this.head,
      h("div", { class: "title" }, title, h("div", { class: "actions", "data-commit": commit.id }, ...actions)),
      h("pre", { class: `command ${subjectStyle(commit)}` }, lines(subject(commit))),
      facts(commit, this.context.history.undone.has(commit.id)),
      diskOnlyCaveat(commit),
    );
    if (isOther || screenshotExpired) void this.load(tab.restMs);
  }

  private open(next: Tab): void {
    if (next === tab) return;
    tab = next;
    void this.load(0);
  }

  private async load(restMs: number): Promise<void> {
    const { commit, body } = this;
    if (!commit) return;
    this.buttons.forEach((element, i) => {
      update(element, nameFor(tabs[i] ?? tab, commit));
      element.ariaSelected = String(tabs[i] === tab);
      element.tabIndex = tabs[i] === tab ? 0 : -1;
    });
    this.loading.abort();
    this.loading = new AbortController();
    const { signal } = this.loading;
    body.ariaLabel = nameFor(tab, commit);
    body.replaceChildren(waiting(tab.loadingText));
    try {
      if (restMs) await pause(restMs, signal);
      const content = await tab.load(commit, signal, this.context);
      if (!signal.aborted) body.replaceChildren(content || "");
    } catch (error) {
      if (!signal.aborted) body.replaceChildren(failure(error, () => void this.load(0)));
    }
  }
}
