// Measures, and asserts nothing: RAMET_BIN=bin/ramet node web/test/scroll.js REF
import { test } from "node:test";
import { sees, signedIn } from "./rig.js";

const frames = 300;

/** Runs in the page. Without a step, it holds the down arrow. */
async function scroll([step, frames]) {
  const list = document.querySelector(".list");
  const times = [await new Promise(requestAnimationFrame)];
  list.dispatchEvent(new KeyboardEvent("keydown", { key: "Home" }));
  while (times.length <= frames) {
    if (step) list.scrollTop = (list.scrollTop + step) % (list.scrollHeight - list.clientHeight);
    else list.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowDown" }));
    times.push(await new Promise(requestAnimationFrame));
  }
  return (1000 * frames) / (times.at(-1) - times[0]);
}

test("scrolling a graph", async (t) => {
  const page = await signedIn(process.argv[2]);
  await sees(page, ".tally", "commit");
  t.diagnostic(`${await page.locator(".tally").textContent()}, drawn after ${await page.evaluate(() => Math.round(performance.now()))} ms`);
  const tools = await page.context().newCDPSession(page);
  await tools.send("Performance.enable", { timeDomain: "threadTicks" });
  const busy = async () => (await tools.send("Performance.getMetrics")).metrics.find((m) => m.name === "TaskDuration").value;
  for (const step of [40, 300, 2000, 0]) {
    const before = await busy();
    const rate = await page.evaluate(scroll, [step, frames]);
    const each = (1000 * ((await busy()) - before)) / frames;
    t.diagnostic(`${step ? `${step} px` : "one key"} a frame: ${rate.toFixed(0)} frames a second, ${each.toFixed(1)} ms of the main thread each`);
  }
});
