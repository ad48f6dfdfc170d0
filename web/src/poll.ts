// Keeps a view current. A browser's WebSocket cannot send a bearer token, and the
// API's WebSocket follows only branches that are already known, so the page polls instead.
import { h } from "./dom";
import { codeOf } from "./http";

const intervalMs = 1000;
const longestRestMs = 5000;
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
export async function poll(
  round: () => Promise<void>,
  failed: (error: unknown) => void,
  signal: AbortSignal,
): Promise<void> {
  let failures = 0;
  for (let first = true; !signal.aborted; first = false) {
    // Listening starts before the round, so that a refresh during the round is not missed.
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
    const tookMs = performance.now() - started;
    const rest = Math.min(Math.max(intervalMs * (1 + failures), 3 * tookMs), longestRestMs);
    await Promise.race([woken, new Promise((resolve) => setTimeout(resolve, rest))]);
    waits.abort();
  }
}
