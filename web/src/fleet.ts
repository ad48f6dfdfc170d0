// The view of every living branch, with what it has cost.
import { branchActions } from "./actions";
import { type Child, h, update, type View } from "./dom";
import { ago, count, duration, nameOf, oneLine, shape, size } from "./format";
import { get, v1 } from "./http";
import { bindKeys, keysOf } from "./keys";
import { cell, List } from "./list";
import { poll, refresh } from "./poll";
import { askPrices, cost, priceList } from "./prices";
import { go } from "./route";
import type { Branch, Org, Usage, UsageReport } from "./schemas";
import { button, failure, labels, notice, pairs, searchBox, state, waiting, regionAndHost } from "./widgets";

const columns = {
  name: "Branch",
  status: "State",
  labels: "Labels",
  machine: "Machine",
  created: "Created",
  active: "Active",
  cost: "Cost",
  actions: "",
};

/** The branch that was opened last, whose row is selected when the user comes back. */
let lastOpened = "";

function cells(branch: Branch, usage?: Usage): Child[] {
  const where = regionAndHost(branch).map((text) => h("span", { class: "badge", title: text }, text));
  return [
    cell("name", h("strong", {}, nameOf(branch)), h("small", { class: "mono" }, branch.id)),
    cell("status", state(branch)),
    cell("labels", branch.throwaway && h("span", { class: "badge" }, "throwaway"), ...labels(branch), ...where),
    cell("machine", h("span", {}, shape(branch.shape)), h("small", {}, oneLine(branch.image))),
    cell("created", ago(branch.created_at)),
    cell("active", duration(Math.round(usage?.active_seconds ?? 0) * 1000).replace(/^0 ms$/, "0 s")),
    cell("cost", cost(usage)),
    cell("actions", ...branchActions(branch, true).map((action) => button(action, "in-list"))),
  ];
}

function tiles(branches: Branch[], { used, quotas }: Org, total: Usage): Child[] {
  const tile = (title: string, figure: string, detail: Child) =>
    h("div", { class: "tile card" }, h("h2", {}, title), h("strong", {}, figure), h("small", {}, detail));
  const inState = (wanted: string) => branches.filter((branch) => branch.state === wanted).length;
  const limits = [quotas.vcpu && `${quotas.vcpu} vCPU`, quotas.memory_bytes && size(quotas.memory_bytes)]
    .filter(Boolean)
    .join(" · ");
  return [
    tile(
      "Running",
      inState("running").toLocaleString("en"),
      `of ${count(branches.length, "branch", "branches")}, with ${inState("hibernated")} asleep`,
    ),
    tile("In use", shape(used), limits ? `of ${limits}` : "by machines that are resident"),
    tile(
      "Stored",
      size(used.stored_bytes),
      quotas.stored_bytes ? `of ${size(quotas.stored_bytes)}` : "pages, images and output",
    ),
    tile(
      "Cost so far",
      cost(total),
      h("button", { class: "link", title: "Change the prices", onclick: askPrices }, priceList()),
    ),
  ];
}

function matches(branch: Branch, filter: string): boolean {
  const fields = [branch.name, branch.id, branch.sandbox, branch.state, branch.image, branch.region, branch.host];
  const text = [...fields, ...pairs(branch.labels)].join(" ").toLowerCase();
  return filter.split(/\s+/).every((word) => text.includes(word));
}

export function fleetView(signal: AbortSignal): View {
  // The branches are undefined until the first reply.
  let branches: Branch[] | undefined;
  let usage = new Map<string, Usage>();
  let filter = "";
  const list = new List<Branch>({
    label: "Branches",
    rowHeight: 56,
    cells: (branch) => cells(branch, usage.get(branch.id)),
    open: (branch) => {
      lastOpened = branch.id;
      go({ ref: branch.id });
    },
    openOnClick: true,
  });
  const focus = () => list.element.focus();
  const summary = h("section", { class: "tiles", "aria-label": "Totals" });
  const message = h("div", { class: "cover" }, waiting("Loading"));

  function show(): void {
    if (!branches) return;
    list.set(branches.filter((branch) => matches(branch, filter)));
    if (branches.length === 0) {
      update(message, notice("No machines yet", "Run `ramet spawn`, and it appears here."));
    } else if (list.items.length === 0) {
      update(message, notice("No branch matches", "The filter looks at names, ids, states, images and labels."));
    } else {
      update(message);
    }
  }

  async function reload(): Promise<void> {
    const [{ items }, report, org] = await Promise.all([
      get<{ items: Branch[] }>(v1`/branches`, signal),
      get<UsageReport>(v1`/usage`, signal),
      get<Org>(v1`/org`, signal),
    ]);
    const first = !branches;
    branches = items.reverse();
    usage = new Map(report.items.map((line) => [line.key, line]));
    update(summary, ...tiles(branches, org, report.total));
    show();
    if (first) list.select(lastOpened);
  }

  const filtered = (text: string) => {
    filter = text;
    show();
  };
  const search = searchBox("Filter by name, state or label", filtered, focus);
  const failed = (error: unknown) => {
    if (!branches) update(message, failure(error, refresh));
  };
  bindKeys(
    () => ({
      ...list.keys,
      ...keysOf(list.current ? branchActions(list.current, true) : []),
      "/": () => search.input.focus(),
      Escape: focus,
    }),
    signal,
  );
  void poll(reload, failed, signal);
  document.title = "Fleet · Ramet";

  const heading = h(
    "div",
    { class: "heading", "aria-hidden": "true" },
    ...Object.entries(columns).map(([name, title]) => h("div", { class: name }, title)),
  );
  const table = h("section", { class: "table card" }, heading, list.element, message);
  return {
    focus,
    element: h("main", { class: "fleet" }, h("header", {}, h("h1", {}, "Fleet"), search.element), summary, table),
  };
}
