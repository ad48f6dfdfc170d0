// A branch's screen as it is now. The pane only shows the screen, and sends no input.
import { sleepOrWake } from "./actions";
import { type Child, h, update } from "./dom";
import { nameOf } from "./format";
import { download, pause, v1 } from "./http";
import { icon } from "./icons";
import { paint } from "./picture";
import type { Branch } from "./schemas";
import { session } from "./session";
import { button, explain, notice, waiting } from "./widgets";

// The guide to the web page states these intervals.
const restMs = 250;
const retryMs = 2000;

/** Says why a branch that is not running has no picture. */
function whyNoPicture(branch?: Branch): Child {
  if (!branch) return notice("The branch is released", "It has no screen any more.");
  if (branch.state !== "hibernated" && branch.state !== "suspended") return waiting(`${nameOf(branch)} is starting`);
  const title = `${nameOf(branch)} is ${branch.state === "hibernated" ? "asleep" : "suspended"}`;
  return notice(
    title,
    "Its screen shows once it runs. Looking does not wake it.",
    !session.readOnly && button(sleepOrWake(branch)),
  );
}

async function tabInSight(signal: AbortSignal): Promise<void> {
  while (document.hidden) {
    await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true, signal }));
  }
}

export class ScreenPane {
  readonly element: HTMLElement;
  private readonly about = h("small");
  private readonly stage = h("div", { class: "stage" });
  private readonly message = h("div", { class: "cover", role: "status" });
  /** The id and state of the branch that is shown. It is undefined while the pane is closed. */
  private showing?: string;
  private watching = new AbortController();

  constructor(close: () => void, signal: AbortSignal) {
    const head = h(
      "header",
      {},
      icon("screen"),
      h("h2", {}, "Screen"),
      this.about,
      button({ label: "Close the screen", icon: "close", key: "v", run: close }, "bare"),
    );
    this.element = h(
      "section",
      { class: "live card", "aria-label": "Live screen", hidden: true },
      head,
      h("div", { class: "frame" }, this.stage, this.message),
    );
    signal.addEventListener("abort", () => this.watching.abort());
  }

  get isOpen(): boolean {
    return this.showing !== undefined;
  }

  /** Opens the pane, or tells it of a change. An undefined branch is one that was released. */
  show(branch?: Branch): void {
    const showing = branch ? `${branch.id} ${branch.state}` : "";
    if (showing === this.showing) return;
    this.close();
    this.showing = showing;
    this.element.hidden = false;
    if (branch?.state !== "running") {
      this.showMessage(whyNoPicture(branch));
      return;
    }
    this.showMessage(waiting("Reading the screen"));
    this.watching = new AbortController();
    // The only error that ends the watch is the signal's own.
    this.watch(branch, this.watching.signal).catch(() => undefined);
  }

  close(): void {
    this.watching.abort();
    this.showing = undefined;
    this.element.hidden = true;
    this.message.replaceChildren();
  }

  /** Shows a message in place of the picture, so that an old picture never passes for live. */
  private showMessage(why: Child): void {
    update(this.message, why);
    update(this.stage);
    update(this.about);
  }

  private async watch(branch: Branch, signal: AbortSignal): Promise<void> {
    const canvas = h("canvas", { role: "img", "aria-label": `The screen of ${nameOf(branch)}` });
    let last = new Uint8Array();
    for (;;) {
      await tabInSight(signal);
      const started = performance.now();
      let rest = retryMs;
      try {
        const png = await download(v1`/branches/${branch.id}/desktop/screen`, signal);
        const bytes = new Uint8Array(await png.arrayBuffer());
        const changed = bytes.length !== last.length || bytes.some((byte, i) => byte !== last[i]);
        if (changed) await paint(canvas, png);
        last = bytes;
        signal.throwIfAborted();
        if (!canvas.isConnected) this.stage.append(canvas);
        update(this.message);
        update(this.about, `${canvas.width} × ${canvas.height} · live, view only`);
        // Reading the screen takes the guest's time, so a slow screen is read less often.
        rest = Math.min(Math.max(performance.now() - started, restMs), retryMs);
      } catch (error) {
        signal.throwIfAborted();
        this.showMessage(notice(...explain(error)));
      }
      await pause(rest, signal);
    }
  }
}
