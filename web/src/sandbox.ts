// The view of one graph: a branch's bar, the commits, and the selected one's panel or the live screen.
import { branchActions } from "./actions";
import { CommitPane } from "./commit";
import { type Child, h, update, type View } from "./dom";
import { nameOf, oneLine, shape } from "./format";
import { GraphPane } from "./graph";
import { History } from "./history";
import { get, v1 } from "./http";
import { bindKeys, keysOf } from "./keys";
import { poll, refresh } from "./poll";
import { go, replaceRoute, type Route } from "./route";
import type { Branch, Resolved } from "./schemas";
import { ScreenPane } from "./screen";
import { type Action, button, explain, failure, labels, notice, state, waiting, regionAndHost } from "./widgets";

/** The address is updated only after this delay, because browsers limit how often it may change. */
const addressDelayMs = 150;

/** Returns what the bar says about a living branch. */
function describeBranch(branch: Branch): Child[] {
  const ports = branch.ports.map(({ port, address }) => `port ${port} at ${address}`);
  const facts = [shape(branch.shape), oneLine(branch.image), ...regionAndHost(branch), ...ports];
  return [
    h("h1", {}, nameOf(branch)),
    state(branch),
    h("span", { class: "facts" }, facts.join(" · ")),
    ...labels(branch),
    branch.reason && h("span", { class: "badge warn", title: oneLine(branch.reason) }, oneLine(branch.reason)),
  ];
}

export class SandboxView implements View {
  readonly element: HTMLElement;
  private readonly history: History;
  private readonly graph: GraphPane;
  private readonly panel: CommitPane;
  private readonly screen: ScreenPane;
  private readonly bar = h("header", { class: "branch" });
  private readonly cover = h("div", { class: "cover" }, waiting("Loading"));
  /** What to select once the graph has loaded. It is undefined from then on. */
  private wanted?: Route;
  /** The branch that is viewed, which may have been released. */
  private branchId?: string;
  private addressTimer?: number;

  constructor(
    route: Route & { ref: string },
    private readonly signal: AbortSignal,
  ) {
    this.wanted = route;
    this.history = new History(route.ref);
    this.panel = new CommitPane(
      { history: this.history, viewedId: () => this.branchId, select: (id) => this.graph.list.select(id) },
      signal,
    );
    this.screen = new ScreenPane(() => this.showScreen(false), signal);
    const opened = () => {
      this.showScreen(false);
      this.panel.focus();
    };
    this.graph = new GraphPane(
      this.history,
      { selected: () => this.selected(), opened, choseBranch: (id) => this.choose(id) },
      signal,
    );
    this.element = h(
      "main",
      { class: "sandbox" },
      this.bar,
      this.graph.element,
      this.panel.element,
      this.screen.element,
      this.cover,
    );
    bindKeys(
      () => ({
        ...this.graph.keys,
        ...(this.screen.isOpen ? {} : this.panel.keys),
        ...keysOf([this.screenSwitch, ...(this.branch ? branchActions(this.branch, this.screen.isOpen) : [])]),
        "[": () => this.step(-1),
        "]": () => this.step(1),
        Escape: () => this.back(),
      }),
      signal,
    );
    void poll(
      () => this.reload(),
      (error) => this.failed(error),
      signal,
    );
    signal.addEventListener("abort", () => clearTimeout(this.addressTimer));
  }

  focus(): void {
    this.graph.list.element.focus();
  }

  private get branch(): Branch | undefined {
    return this.history.branches.find((branch) => branch.id === this.branchId);
  }

  private get screenSwitch(): Action {
    return {
      label: "Screen",
      icon: "screen",
      key: "v",
      pressed: this.screen.isOpen,
      run: () => this.showScreen(!this.screen.isOpen),
    };
  }

  private back(): void {
    if (this.screen.isOpen) this.showScreen(false);
    else if (this.panel.element.contains(document.activeElement)) this.focus();
    else go({});
  }

  private showScreen(open: boolean): void {
    if (!open && !this.screen.isOpen) return;
    const hiding = open ? this.panel : this.screen;
    if (hiding.element.contains(document.activeElement)) this.focus();
    this.panel.element.hidden = open;
    if (open) this.screen.show(this.branch);
    else this.screen.close();
    this.showBar();
    this.updateAddressSoon();
  }

  private async reload(): Promise<void> {
    const { wanted, signal, history, graph } = this;
    const target = wanted?.ref ? await get<Resolved>(v1`/refs/${wanted.ref}`, signal) : undefined;
    const changed = await history.sync(signal);
    if (target) this.branchId = target.commit.via ?? target.commit.branch;
    update(this.cover);
    graph.show(changed, this.branchId);
    this.showBar();
    if (target) {
      const found = graph.list.select(wanted?.commit ?? "");
      if (!found) graph.list.select(target.commit.id);
    }
    if (wanted?.view === "screen") this.showScreen(true);
    else if (this.screen.isOpen) this.screen.show(this.branch);
    this.wanted = undefined;
    this.showCommit();
  }

  private failed(error: unknown): void {
    if (History.gone(error)) {
      this.showScreen(false);
      update(this.cover, notice(...explain(error), h("a", { class: "button", href: "#" }, "Go to the fleet")));
    } else if (this.wanted) {
      update(this.cover, failure(error, refresh));
    }
  }

  private showCommit(): void {
    const commit = this.graph.list.current?.commit;
    if (commit) this.panel.show(commit);
  }

  private selected(): void {
    this.showScreen(false);
    this.showCommit();
    this.updateAddressSoon();
  }

  private updateAddressSoon(): void {
    clearTimeout(this.addressTimer);
    const commit = this.graph.list.current?.id;
    const view = this.screen.isOpen ? "screen" : undefined;
    const address = location.hash;
    this.addressTimer = setTimeout(() => {
      // The user may have gone to another address meanwhile.
      if (location.hash === address)
        replaceRoute(this.branch ? { ref: this.branch.id, commit, view } : { ref: commit });
    }, addressDelayMs);
  }

  private choose(id?: string): void {
    const watching = this.screen.isOpen;
    this.branchId = id;
    this.graph.show(false, id);
    this.showBar();
    this.graph.list.select(this.branch?.head ?? "");
    this.showCommit();
    this.showScreen(watching);
  }

  /** Views the next branch or, with -1, the previous one. */
  private step(by: number): void {
    const { branches } = this.history;
    const index = branches.findIndex((branch) => branch.id === this.branchId);
    this.choose(branches.at((index + by) % branches.length)?.id);
  }

  private showBar(): void {
    const { branch } = this;
    const { branches } = this.history;
    const options = branches.map((each) => h("option", { value: each.id, selected: each === branch }, nameOf(each)));
    const onchange = (event: Event) => this.choose((event.target as HTMLSelectElement).value);
    const chooser = h(
      "select",
      { "aria-label": "Branch", "data-branch": branch?.id, onchange },
      !branch && h("option", { value: "" }, "Choose a branch"),
      ...options,
    );
    const about: Child[] = branch
      ? describeBranch(branch)
      : [h("h1", {}, this.branchId?.slice(0, 11)), h("span", { class: "state released" }, "released")];
    const actions = branch ? branchActions(branch, false).map((action) => button(action)) : [];
    update(
      this.bar,
      h("div", { class: "about" }, ...about),
      branches.length > (branch ? 1 : 0) ? chooser : h("span"),
      branch ? button(this.screenSwitch) : h("span"),
      h("div", { class: "actions", "data-branch": branch?.id }, ...actions),
    );
    document.title = `${branch ? nameOf(branch) : "History"} · Ramet`;
  }
}
