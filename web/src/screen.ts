// A branch's screen as it is now, to look at only.
import { sleepOrWake } from "./actions";
import { type Child, h, update } from "./dom";
import { nameOf } from "./format";
import { download, pause, v1 } from "./http";
import { icon } from "./icons";
import { paint } from "./picture";
import { session } from "./session";
import type { Branch } from "./schemas";
import { button, explain, notice, waiting } from "./widgets";

// docs/web.md states these.
const restMs = 250;
const retryMs = 2000;

function whyDark(branch?: Branch): Child {
  if (!branch) return notice("The branch is released", "It has no screen any more.");
  if (branch.state !== "hibernated" && branch.state !== "suspended") return waiting(`${nameOf(branch)} is starting`);
  const title = `${nameOf(branch)} is ${branch.state === "hibernated" ? "asleep" : "suspended"}`;
  return notice(title, "Its screen shows once it runs. Looking does not wake it.", !session.readOnly && button(sleepOrWake(branch)));
}

async function tabInSight(signal: AbortSignal): Promise<void> {
  while (document.hidden) await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true, signal }));
}

export class ScreenPane {
  readonly element: HTMLElement;
  private readonly about = h("small");
  private readonly stage = h("div", { class: "stage" });
  private readonly message = h("div", { class: "cover", role: "status" });
  /** The branch and its state, while the pane is open. */
  private showing?: string;
  private watching = new AbortController();

  constructor(close: () => void, signal: AbortSignal) {
    const head = h("header", {}, icon("screen"), h("h2", {}, "Screen"), this.about, button({ label: "Close the screen", icon: "close", key: "v", run: close }, "bare"));
    this.element = h("section", { class: "live card", "aria-label": "Live screen", hidden: true }, head, h("div", { class: "frame" }, this.stage, this.message));
    signal.addEventListener("abort", () => this.watching.abort());
  }

  get isOpen(): boolean {
    return this.showing !== undefined;
  }

  /** Opens the pane, or tells it of a change. Without a branch, that was released. */
  show(branch?: Branch): void {
    const showing = branch ? `${branch.id} ${branch.state}` : "";
    if (showing === this.showing) return;
    this.close();
    [this.showing, this.element.hidden] = [showing, false];
    if (branch?.state !== "running") {
      this.explain(whyDark(branch));
      return;
    }
    this.explain(waiting("Reading the screen"));
    this.watching = new AbortController();
    this.watch(branch, this.watching.signal).catch(() => undefined); // it ends only by the signal
  }

  close(): void {
    this.watching.abort();
    [this.showing, this.element.hidden] = [undefined, true];
    this.message.replaceChildren();
  }

  /** Takes the picture away, so that an old one never passes for live. */
  private explain(why: Child): void {
    update(this.message, why);
    update(this.stage);
    update(this.about);
  }

  private async watch(branch: Branch, signal: AbortSignal): Promise<void> {
    const canvas = h("canvas", { role: "img", "aria-label": `The screen of ${nameOf(branch)}` });
    for (let last = new Uint8Array(); ; ) {
      await tabInSight(signal);
      const started = performance.now();
      let rest = retryMs;
      try {
        const png = await download(v1`/branches/${branch.id}/desktop/screen`, signal);
        const bytes = new Uint8Array(await png.arrayBuffer());
        if (bytes.length !== last.length || bytes.some((byte, i) => byte !== last[i])) await paint(canvas, png);
        last = bytes;
        signal.throwIfAborted();
        if (!canvas.isConnected) this.stage.append(canvas);
        update(this.message);
        update(this.about, `${canvas.width} × ${canvas.height} · live, view only`);
        rest = Math.min(Math.max(performance.now() - started, restMs), retryMs); // a look takes the guest's time, so a slow one is asked less often
      } catch (error) {
        signal.throwIfAborted();
        this.explain(notice(...explain(error)));
      }
      await pause(rest, signal);
    }
  }
}
