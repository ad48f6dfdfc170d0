// Keeps a view current. A browser's WebSocket cannot send a bearer token, and the
// API's follows only branches that are already known, so the page asks instead.
import { h } from "./dom";
import { codeOf } from "./http";

const interval = 1000;
const nudges = new EventTarget();

/** Says whether the last round reached the daemon. */
export const liveness = h("span", { class: "liveness", role: "status" });

function report(text: string): void {
  if (liveness.textContent === text) return;
  liveness.textContent = text;
  liveness.classList.toggle("lost", text !== "Live");
}

/** Starts the next round at once. */
export const refresh = () => void nudges.dispatchEvent(new Event("nudge"));

document.addEventListener("visibilitychange", refresh);

/** Runs round again and again while the tab is in sight, until signal is aborted. */
export async function poll(round: () => Promise<void>, failed: (error: unknown) => void, signal: AbortSignal): Promise<void> {
  for (let failures = 0, first = true; !signal.aborted; first = false) {
    const waits = new AbortController();
    const woken = new Promise((resolve) => {
      nudges.addEventListener("nudge", resolve, { signal: waits.signal });
      signal.addEventListener("abort", resolve, { signal: waits.signal });
    });
    const started = performance.now();
    try {
      if (first || !document.hidden) await round();
      failures = 0;
      report("Live");
    } catch (error) {
      if (error === signal.reason) return;
      failures++;
      report(codeOf(error) === "rate_limited" ? "Slowed by the org's rate limit" : "Not updating");
      failed(error);
    }
    // A large fleet or a busy daemon is asked less often.
    const rest = Math.min(Math.max(interval * (1 + failures), 3 * (performance.now() - started)), 5000);
    await Promise.race([woken, new Promise((resolve) => setTimeout(resolve, rest))]);
    waits.abort();
  }
}
