// The tab with a commit's metadata, connections and machine.
import type { Context } from "./commit";
import { type Child, h } from "./dom";
import { duration, moment, nameOf, oneLine, shape, size } from "./format";
import type { Commit, Connection } from "./schemas";

/** Returns a titled list of names and values. Rows without a value are left out, and so is an empty list. */
function facts(title: string, rows: [string, Child][]): Child {
  const given = rows.filter(([, value]) => value);
  if (given.length === 0) return undefined;
  const entries = given.flatMap(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]);
  return h("section", {}, h("h3", {}, title), h("dl", {}, ...entries));
}

const code = (text?: string) => text && h("span", { class: "mono" }, oneLine(text));

function connectionRow(connection: Connection): Child {
  const traffic = connection.allowed
    ? `${size(connection.sent_bytes)} sent, ${size(connection.received_bytes)} received`
    : oneLine(connection.reason ?? "");
  return h(
    "li",
    {},
    h("span", { class: `badge ${connection.allowed ? "good" : "warn"}` }, connection.allowed ? "allowed" : "refused"),
    code([connection.name, connection.address].filter(Boolean).join(" ") || "others"),
    h("small", {}, `${connection.protocol}${connection.count > 1 ? ` ×${connection.count}` : ""} · ${traffic}`),
  );
}

export function details(commit: Commit, { history, select }: Context): Child {
  const { parent, fingerprint, connections = [] } = commit;
  const branch = history.branches.find(({ id }) => id === commit.branch);
  return h(
    "div",
    { class: "details" },
    facts(
      "Metadata",
      Object.entries(commit.metadata ?? {}).map(([key, value]) => [oneLine(key), code(value || '""')]),
    ),
    connections.length > 0 &&
      h("section", {}, h("h3", {}, "Connections"), h("ul", {}, ...connections.map(connectionRow))),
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
