// Chromium, and the command line, for the tests of the page. e2e/page_test.go
// runs them, with a daemon in RAMET_HOME and the program in RAMET_BIN.
import assert from "node:assert/strict";
import { execFile, execFileSync } from "node:child_process";
import { join } from "node:path";
import { after } from "node:test";
import { promisify } from "node:util";
import { chromium } from "playwright-core";

export const ramet = async (...args) => (await promisify(execFile)(process.env.RAMET_BIN, args)).stdout.trim();
export const sh = (branch, line) => ramet("exec", branch, "--", line);
export const show = async (branch) => JSON.parse(await ramet("show", "--json", branch));

const browser = await chromium.launch({
  executablePath: execFileSync("sh", ["-c", "command -v chromium || command -v chromium-browser"], { encoding: "utf8" }).trim(),
  args: ["--disable-gpu", "--disable-quic"],
});
const problems = [];

after(async () => {
  await browser.close();
  assert.deepEqual(problems, []);
});

/** Opens a URL in a profile of its own. An uncaught error, an alert or a breach of the policy fails the run. */
export async function open(url, options = {}) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 }, ...options });
  page.setDefaultTimeout(120_000); // only to end a test that would hang
  page.on("pageerror", (error) => problems.push(error.stack));
  page.on("dialog", (dialog) => problems.push(dialog.message()));
  page.on("console", (message) => /Content.Security.Policy|Trusted/i.test(message.text()) && problems.push(message.text()));
  await page.goto(url);
  return page;
}

export const signedIn = async (...ref) => open(await ramet("ui", "--no-open", ...ref));

/** Waits until something that matches selector holds text. */
export const sees = (page, selector, text) => page.locator(selector, { hasText: text }).first().waitFor();

/** Waits until the middle of the canvas that matches selector is opaque, and has this much red. */
export const painted = (page, selector, red) =>
  page.waitForFunction(
    ([selector, red]) => {
      const canvas = document.querySelector(selector);
      const pixel = canvas?.getContext("2d").getImageData(canvas.width / 2, canvas.height / 2, 1, 1).data;
      return pixel?.[0] === red && pixel[3] === 255;
    },
    [selector, red],
  );

/** Notes the requests whose URL matches, and how many were under way at once. */
export function watchRequests(page, pattern) {
  const seen = { urls: [], mostAtOnce: 0 };
  const pending = new Set();
  page.on("request", (request) => {
    if (!pattern.test(request.url())) return;
    seen.urls.push(request.url());
    seen.mostAtOnce = Math.max(seen.mostAtOnce, pending.add(request).size);
  });
  page.on("response", (response) => pending.delete(response.request()));
  page.on("requestfailed", (request) => pending.delete(request));
  return seen;
}

export async function press(page, ...keys) {
  for (const key of keys) await page.keyboard.press(key);
}

/** Saves a screenshot, if RAMET_SCREENSHOTS names a folder. */
export async function shoot(page, name) {
  if (process.env.RAMET_SCREENSHOTS) await page.screenshot({ path: join(process.env.RAMET_SCREENSHOTS, `${name}.png`), animations: "disabled" });
}
