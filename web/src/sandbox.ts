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
import { go, note, type Route } from "./route";
import { ScreenPane } from "./screen";
import type { Branch, Commit } from "./schemas";
import { type Action, button, explain, failure, labels, notice, state, waiting, whereabouts } from "./widgets";

/** Browsers limit how often the address may change. */
const noteAfterMs = 150;

export class SandboxView implements View {
  readonly element: HTMLElement;
  private readonly history: History;
  private readonly graph: GraphPane;
  private readonly panel: CommitPane;
  private readonly screen: ScreenPane;
  private readonly bar = h("header", { class: "branch" });
  private readonly cover = h("div", { class: "cover" }, waiting("Loading"));
  /** Where to go once the graph is here. */
  private wanted?: Route;
  private branchId?: string;
  private noting?: number;

  constructor(
    route: Route & { ref: string },
    private readonly signal: AbortSignal,
  ) {
    this.wanted = route;
    this.history = new History(route.ref);
    this.panel = new CommitPane({ history: this.history, viewed: () => this.branch, select: (id) => this.graph.list.select(id) }, signal);
    this.screen = new ScreenPane(() => this.showScreen(false), signal);
    const opened = () => {
      this.showScreen(false);
      this.panel.focus();
    };
    this.graph = new GraphPane(this.history, { selected: () => this.selected(), opened, choseBranch: (id) => this.choose(id) }, signal);
    this.element = h("main", { class: "sandbox" }, this.bar, this.graph.element, this.panel.element, this.screen.element, this.cover);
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
    void poll(() => this.round(), (error) => this.failed(error), signal);
    signal.addEventListener("abort", () => clearTimeout(this.noting));
  }

  focus(): void {
    this.graph.list.element.focus();
  }

  private get branch(): Branch | undefined {
    return this.history.branches.find((branch) => branch.id === this.branchId);
  }

  private get screenSwitch(): Action {
    return { label: "Screen", icon: "screen", key: "v", pressed: this.screen.isOpen, run: () => this.showScreen(!this.screen.isOpen) };
  }

  private back(): void {
    if (this.screen.isOpen) this.showScreen(false);
    else if (this.panel.element.contains(document.activeElement)) this.focus();
    else go({});
  }

  private showScreen(open: boolean): void {
    if (!open && !this.screen.isOpen) return;
    if ((open ? this.panel : this.screen).element.contains(document.activeElement)) this.focus();
    this.panel.element.hidden = open;
    if (open) this.screen.show(this.branch);
    else this.screen.close();
    this.showBar();
    this.noteSoon();
  }

  private async round(): Promise<void> {
    const { wanted, signal, history, graph } = this;
    const at = wanted?.ref ? await get<{ commit: Commit; branch?: Branch }>(v1`/refs/${wanted.ref}`, signal) : undefined;
    const grown = await history.sync(signal);
    if (at) this.branchId = at.branch?.id ?? at.commit.branch;
    update(this.cover);
    graph.show(grown, this.branchId);
    this.showBar();
    if (at && !graph.list.select(wanted?.commit ?? "")) graph.list.select(at.commit.id);
    if (wanted?.view === "screen") this.showScreen(true);
    else if (this.screen.isOpen) this.screen.show(this.branch);
    this.wanted = undefined;
    this.showCommit();
  }

  private failed(error: unknown): void {
    if (History.gone(error)) {
      this.showScreen(false);
      update(this.cover, notice(...explain(error), h("a", { class: "button", href: "#" }, "Go to the fleet")));
    } else if (this.wanted) update(this.cover, failure(error, refresh));
  }

  private showCommit(): void {
    const commit = this.graph.list.current?.commit;
    if (commit) this.panel.show(commit);
  }

  private selected(): void {
    this.showScreen(false);
    this.showCommit();
    this.noteSoon();
  }

  private noteSoon(): void {
    clearTimeout(this.noting);
    const [commit, view, from] = [this.graph.list.current?.id, this.screen.isOpen ? "screen" : undefined, location.hash];
    this.noting = setTimeout(() => {
      if (location.hash === from) note(this.branch ? { ref: this.branch.id, commit, view } : { ref: commit });
    }, noteAfterMs);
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

  private step(by: number): void {
    const { branches } = this.history;
    this.choose(branches.at((branches.findIndex((branch) => branch.id === this.branchId) + by) % branches.length)?.id);
  }

  private showBar(): void {
    const { branch } = this;
    const { branches } = this.history;
    const options = branches.map((b) => h("option", { value: b.id, selected: b === branch }, nameOf(b)));
    const onchange = (event: Event) => this.choose((event.target as HTMLSelectElement).value);
    const chooser = h("select", { "aria-label": "Branch", "data-branch": branch?.id, onchange }, !branch && h("option", { value: "" }, "Choose a branch"), ...options);
    const about: Child[] = branch
      ? [
          h("h1", {}, nameOf(branch)),
          state(branch),
          h("span", { class: "facts" }, [shape(branch.shape), oneLine(branch.image), ...whereabouts(branch), ...branch.ports.map((p) => `port ${p.port} at ${p.address}`)].join(" · ")),
          ...labels(branch),
          branch.reason && h("span", { class: "badge warn", title: oneLine(branch.reason) }, oneLine(branch.reason)),
        ]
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
