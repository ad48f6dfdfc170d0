// The rest of what is known of a commit.
import type { Context } from "./commit";
import { type Child, h } from "./dom";
import { duration, moment, nameOf, oneLine, shape, size } from "./format";
import type { Commit, Connection } from "./schemas";

function facts(title: string, rows: [string, Child][]): Child {
  const given = rows.filter(([, value]) => value);
  return given.length > 0 && h("section", {}, h("h3", {}, title), h("dl", {}, ...given.flatMap(([name, value]) => [h("dt", {}, name), h("dd", {}, value)])));
}

const code = (text?: string) => text && h("span", { class: "mono" }, oneLine(text));

function connection(c: Connection): Child {
  const traffic = c.allowed ? `${size(c.sent_bytes)} sent, ${size(c.received_bytes)} received` : oneLine(c.reason ?? "");
  return h(
    "li",
    {},
    h("span", { class: `badge ${c.allowed ? "good" : "warn"}` }, c.allowed ? "allowed" : "refused"),
    code([c.name, c.address].filter(Boolean).join(" ") || "others"),
    h("small", {}, `${c.protocol}${c.count > 1 ? ` ×${c.count}` : ""} · ${traffic}`),
  );
}

export function details(commit: Commit, { history, select }: Context): Child {
  const { parent, fingerprint, connections = [] } = commit;
  const branch = history.branches.find((b) => b.id === commit.branch);
  return h(
    "div",
    { class: "details" },
    facts("Metadata", Object.entries(commit.metadata ?? {}).map(([key, value]) => [oneLine(key), code(value || '""')])),
    connections.length > 0 && h("section", {}, h("h3", {}, "Connections"), h("ul", {}, ...connections.map(connection))),
    facts("Commit", [
      ["Id", code(commit.id)],
      ["Parent", parent && h("button", { class: "link mono", onclick: () => select(parent) }, parent)],
      ["Branch", code(branch?.name ? `${nameOf(branch)} (${branch.id})` : commit.branch)],
      ["Kind", oneLine(commit.kind)],
      ["Depth", String(commit.depth)],
      ["Tags", code(history.tags.get(commit.id)?.join(", "))],
      ["Folder", code(commit.cwd)],
      ["User", code(commit.user)],
      ["Made", moment(commit.created_at)],
    ]),
    facts("Machine", [
      ["Shape", `${shape(commit.shape)} · ${size(commit.shape.disk_bytes ?? 0)} disk`],
      ["Holds", commit.disk_only && !commit.expired && "The disk, and no memory"],
      ["Paused for", duration(commit.pause_ms)],
      ["Stored", size(commit.stored_bytes)],
      ["Ran on", oneLine(`${fingerprint.vmm} ${fingerprint.version} ${fingerprint.accelerator}`).trim()],
    ]),
  );
}
