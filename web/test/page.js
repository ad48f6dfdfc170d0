// A user's way through the page. Each test starts where the last one ended.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:net";
import { test } from "node:test";
import { open, painted, press, ramet, sees, sh, shoot, show, signedIn, watchRequests } from "./rig.js";

const selected = '.row[aria-selected="true"]';
const markup = "<img src=x onerror=alert(1)>";

await ramet("spawn", "--name", "web", "--label", "team=red", "--label", `note=${markup}`);
const link = await ramet("ui", "--no-open");
const page = await open(link);

test("a link signs in once, and leaves no ticket or cookie", async () => {
  await sees(page, "h1", "Fleet");
  assert.doesNotMatch(page.url(), /ticket/);
  assert.deepEqual(await page.context().cookies(), []);
  const second = await open(link);
  await sees(second, "[role=alert]", "already used");
  await shoot(second, "sign-in");
  await second.close();
});

test("the fleet has states, labels and costs", async () => {
  const row = page.locator(".row", { hasText: "team=red" });
  await sees(row, ".state", "running");
  await sees(row, ".chip", `note=${markup}`);
  await sees(page, ".row:has-text('long') .state", "hibernated");
  await page.getByTitle("Change the prices").click();
  await page.getByLabel("A vCPU for an hour").fill("3600");
  await press(page, "Enter");
  await sees(row, ".cost", /^\$[1-9]\d*\.\d\d$/); // a dollar a second
  await shoot(page, "fleet");
  await press(page, "/");
  await page.keyboard.type("team=red");
  assert.equal(await page.locator(".row").count(), 1);
});

test("the graph is drawn, and grows by itself", async () => {
  await press(page, "Enter", "Enter");
  await sees(page, selected, "Spawned");
  await sh("web", "printf 'one\\ntwo\\n' >/srv/notes; echo kept >/dev/shm/note");
  await ramet("exec", "web", "--", "sed -i s/two/three/ /srv/notes; echo 'to stdout'; echo 'to stderr' >&2; exit 3").catch(() => {});
  await sees(page, ".row", "exit 3");
  assert.equal(await page.locator(".overlay .dot").count(), 3);
  assert.equal(await page.locator(".overlay .edge").count(), 1);
  await sees(page, selected, "Spawned");
});

test("a commit has its command, output and diff", async () => {
  await press(page, "Home");
  await sees(page, ".command", "sed -i s/two/three/");
  await sees(page, ".output", "to stdout");
  await sees(page, ".output .stderr", "to stderr");
  await press(page, "2");
  await sees(page, ".diff summary", "/srv/notes");
  await sees(page, ".patch .removed", "-two");
  await sees(page, ".patch .added", "+three");
  await shoot(page, "diff");
  await page.reload();
  await sees(page, selected, "exit 3");
});

test("a guest's output and file names stay text", async () => {
  await sh(
    "web",
    String.raw`cd /srv; echo '<script>alert(2)</script>' >'${markup}'; touch $'line\nbreak' $'\xe2\x80\xaegpj.exe' $'bad\xff'
    printf '${markup}\n\e]8;;javascript:alert(3)\alink\e]8;;\a \e[32mgreen\e[0m\n10%%\r100%%\n\e]0;title\a'`,
  );
  await sees(page, ".row", "cd /srv");
  await press(page, "Home");
  await sees(page, ".output .ansi-2", "green");
  assert.equal(await page.locator(".output").textContent(), `${markup}\nlink green\n100%\n`);
  await press(page, "2");
  for (const name of [markup, "line\\nbreak", "\\u202egpj.exe", "bad\ufffd"]) await sees(page, ".diff .path", `/srv/${name}`);
  await sees(page, ".patch", "<script>alert(2)</script>");
  assert.equal(await page.locator("main :is(img, script, a)").count(), 0);
  await shoot(page, "hostile");
});

test("a long output comes in parts, and its end is one step away", async () => {
  await sh("web", "seq 100000");
  await page.locator(".row", { hasText: "seq 100000" }).click();
  await press(page, "1");
  await sees(page, ".output", /1\n2\n3\n/);
  assert.ok((await page.locator(".output").textContent()).length < 50_000);
  await press(page, "Enter", "Tab", "Enter");
  await sees(page, ".output", /99999\n100000\n$/);
  await shoot(page, "long-output");
});

test("a rollback, metadata and connections are shown", async () => {
  const server = createServer().listen(0, "127.0.0.1").unref(); // which no rule opens to the guest
  await once(server, "listening");
  const { port } = server.address();
  await assert.rejects(ramet("exec", "web", "--rollback-on-failure", "--meta", "step=seven", "--", `: </dev/tcp/host.ramet.internal/${port}`));
  await sees(page, ".row .kind", "rollback");
  await page.locator(".row", { hasText: "rolled back" }).click();
  await press(page, "3");
  await sees(page, ".details", "seven");
  await sees(page, ".details li", new RegExp(`^refused.*:${port}`));
  await shoot(page, "details");

  const fork = await ramet("fork", "web^");
  const inFork = await signedIn(fork);
  await sees(inFork, ".row .kind", "rollback");
  assert.equal(await inFork.locator(".row .undone").count(), 0, "a fork of the failed command has its effects");
  await inFork.close();
  await ramet("release", fork);
});

test("the terminal is live, lasts through a reload, and ends in a commit", async () => {
  await press(page, "1", "t");
  await sees(page, ".xterm-rows", /[#$] /);
  await page.keyboard.type(String.raw`x=$((6*7)); printf '\e]8;;http://localhost/\a<b>%s</b>\e]8;;\a\n' $x` + "\n");
  await sees(page, ".xterm-rows", "<b>42</b>");
  assert.equal(await page.locator(".dock :is(a, b, [class*=xterm-underline])").count(), 0);
  await shoot(page, "terminal");
  await page.reload();
  await page.locator(selected).waitFor();
  await page.setViewportSize({ width: 1280, height: 1000 });
  await press(page, "t");
  await sees(page, ".xterm-rows", "<b>42</b>");
  await page.keyboard.type("echo still $x in $(stty size)\n");
  await sees(page, ".xterm-rows", `still 42 in ${await page.locator(".xterm-rows > div").count()} `);
  await press(page, "Control+]");
  await page.locator(".list:focus").waitFor();
  await press(page, "t");
  await page.keyboard.type("exit\n");
  await sees(page, ".dock", "was committed");
  await sees(page, ".row", "(shell)");
  await page.getByLabel("Close the terminal").click();
});

test("the keyboard restores, forks, sleeps, wakes and releases", async () => {
  await press(page, "/");
  await page.keyboard.type("echo kept");
  await press(page, "Enter", "r");
  await page.keyboard.type("before");
  await press(page, "Tab", "Space", "Enter");
  await sees(page, "h1", "before");
  assert.equal(await sh("before", "cat /srv/notes /dev/shm/note"), "one\ntwo\nkept");
  const [web, before] = [await show("web"), await show("before")];
  assert.deepEqual([web.state, web.sandbox], ["hibernated", before.sandbox]);
  await sees(page, ".row", "cat /srv/notes");
  assert.equal(new Set(await page.locator(".dot").evaluateAll((dots) => dots.map((dot) => dot.cx.baseVal.value))).size, 2);

  await press(page, "f");
  await page.keyboard.type("web\n");
  await sees(page, "dialog [role=alert]", "web"); // the name is taken
  await page.keyboard.type("2\n");
  await sees(page, "h1", "web2");
  assert.notEqual((await show("web2")).sandbox, web.sandbox);
  for (const state of ["hibernated", "running"]) {
    await press(page, "s");
    await sees(page, ".branch .state", state);
  }
  await press(page, "x", "Enter"); // which is on Cancel
  await page.locator("dialog").waitFor({ state: "detached" });
  assert.equal((await show("web2")).state, "running");
  await press(page, "x", "Tab", "Enter");
  await sees(page, ".branch .state", "released");
  await press(page, "]");
  await sees(page, "h1", /^web$/);
  await press(page, "Escape");
  await sees(page, ".row", "before");
  assert.equal(await page.locator(".row", { hasText: "web2" }).count(), 0);
});

test("going back keeps the settings of the branch that is viewed", async () => {
  await ramet("fork", "before", "--name", "jail", "--network", "none", "--env", "WORD=kept");
  await sh("jail", "true");
  const jail = await show("jail");
  for (const [key, name] of [["r", "jail-restored"], ["f", "jail-forked"]]) {
    const tab = await signedIn("jail~1");
    await sees(tab, ".commit h2", jail.base.slice(0, 12));
    await press(tab, key);
    await tab.keyboard.type(`${name}\n`);
    await sees(tab, "h1", name);
    await tab.close();
    const made = await show(name);
    await ramet("release", name);
    assert.deepEqual([made.network.mode, made.env.WORD, made.sandbox === jail.sandbox], ["none", "kept", key === "r"]);
  }
  await ramet("release", "jail");
});

/** The red of the stand-in display after so many presses. */
const redAfter = (presses) => (37 * presses) % 256;

test("the live screen follows the display, and says why there is none", async () => {
  const looks = watchRequests(page, /desktop\/screen/);
  await page.locator(".row", { hasText: "before" }).click();
  await sees(page, "h1", "before");
  assert.equal(looks.urls.length, 0);
  await press(page, "v");
  await sees(page, ".live [role=status]", "has no display");
  await shoot(page, "no-display");
  await ramet("exec", "before", "--", "python3", "-c", await readFile(new URL("../../e2e/testdata/display.py", import.meta.url), "utf8"));
  await painted(page, ".live canvas", redAfter(0));
  await ramet("desktop", "drag", "before", "40,30", "200,120", "--wait", "0");
  await painted(page, ".live canvas", redAfter(1));
  await sees(page, ".live header", "320 × 200");
  await shoot(page, "live");
  assert.equal(looks.mostAtOnce, 1);

  const isQuiet = async () => {
    await page.evaluate(() => fetch("icon.svg")); // by now any earlier request is noted
    const before = looks.urls.length;
    await page.waitForTimeout(600); // two rests between looks
    assert.equal(looks.urls.length, before);
  };
  const hide = (hidden) =>
    page.evaluate((value) => {
      Object.defineProperty(document, "hidden", { value, configurable: true }); // a headless tab is always in sight
      document.dispatchEvent(new Event("visibilitychange"));
    }, hidden);
  await hide(true);
  await isQuiet();
  await Promise.all([page.waitForRequest(/desktop\/screen/), hide(false)]);
  await press(page, "Escape");
  await page.locator(".commit").waitFor();
  await isQuiet();

  await press(page, "v", "]");
  await sees(page, ".live [role=status]", "web is asleep");
  await page.waitForURL(/view=screen/);
  await page.reload();
  await sees(page, ".live [role=status]", "web is asleep");
  assert.equal(await page.locator(".live canvas").count(), 0);
  assert.equal((await show("web")).state, "hibernated");
  await shoot(page, "asleep");
});

test("a desktop commit has its action as text, and its screenshot", async () => {
  const text = `${markup}\n${"x".repeat(200)}end`; // longer than a commit's message
  await ramet("desktop", "type", "before", text, "--wait", "0");
  await sees(page, ".row", "type");
  await press(page, "Home");
  await sees(page, selected, `type "${markup}\\nxx`);
  assert.equal(await page.locator(".command").textContent(), `type "${text}"`);
  assert.equal(await page.locator("main img").count(), 0);
  await sees(page, "[role=tab][aria-selected=true]", "Screenshot");
  for (const canvas of [".commit canvas", `${selected} canvas`]) await painted(page, canvas, redAfter(1 + text.length));
  await press(page, "p");
  await sees(page, ".command", "drag from 40,30 to 200,120");
  for (const canvas of [".commit canvas", `${selected} canvas`]) await painted(page, canvas, redAfter(1));
  assert.equal(await page.locator(".picture > svg > circle").getAttribute("cx"), "200");
  await shoot(page, "screenshot");
  await press(page, "Enter", "Tab", "Enter");
  await painted(page, "dialog canvas", redAfter(1));
  await press(page, "Escape");
  await page.getByRole("link", { name: "Fleet" }).click();
  await sees(page, "h1", "Fleet");
});

test("a published port has another origin, and no token", async () => {
  await sh("before", "cd /srv; python3 -m http.server 8000 &>/dev/null & until (: </dev/tcp/127.0.0.1/8000) 2>/dev/null; do sleep 0.2; done");
  const home = page.url();
  await assert.rejects(ramet("publish", "before", `${new URL(home).port}:8000`), /kept for the web page/);
  await page.goto(`http://${await ramet("publish", "before", "8000")}/`); // in the same tab
  await sees(page, "a", "notes");
  assert.notEqual(new URL(page.url()).origin, new URL(home).origin);
  assert.deepEqual(await page.evaluate(() => [sessionStorage.length, localStorage.length, document.cookie]), [0, 0, ""]);
  await page.goto(home);
  await page.locator(".row", { hasText: "before" }).getByLabel("Sleep").click();
  await sees(page, ".row:has-text('before') .state", "hibernated");
});

test("the theme follows the system's, and the user's choice", async () => {
  const dark = () => page.evaluate(() => Number(/\d+/.exec(getComputedStyle(document.body).backgroundColor)) < 128);
  assert.equal(await dark(), false);
  await page.emulateMedia({ colorScheme: "dark" });
  await page.locator("[data-theme=dark]").waitFor();
  assert.equal(await dark(), true);
  await shoot(page, "dark");
  await press(page, "d");
  await page.reload();
  await sees(page, "h1", "Fleet");
  assert.equal(await dark(), false);
});

test("of 5,000 commits, only those in sight are in the page, and none is fetched twice", async () => {
  const long = await signedIn("long");
  await sees(long, ".tally", "5,000 commits");
  await painted(long, `${selected} canvas`, 0);
  const poll = await (await long.waitForResponse(/graph\?since=/)).json();
  assert.ok(poll.commits.length < 10, `a poll has ${poll.commits.length} commits`);
  await press(long, "End");
  await sees(long, selected, "step 0000");
  await press(long, "k");
  await sees(long, ".commit .notice", "No screenshot");
  assert.equal(await long.locator("canvas").count(), 0);
  await press(long, "/");
  await long.keyboard.type("step 2500");
  await sees(long, ".command", "step 2500");
  const elements = await long.locator(".list *").count();
  assert.ok(elements < 500, `the list has ${elements} elements`);

  const shots = watchRequests(long, /\/screenshot/);
  await long.locator(".list").evaluate((list) => (list.scrollTop = 100 * 34));
  const inSight = await long.locator(".list").evaluate((list) => Math.ceil(list.clientHeight / 34 / 2));
  await painted(long, `[aria-rowindex="${99 + 2 * inSight}"] canvas`, 0);
  await long.waitForResponse(/graph\?since=/);
  assert.deepEqual([shots.urls.length, shots.mostAtOnce], [inSight, 1]);
  await long.close();
});

test("a host, a region and a commit that is not uploaded show only where the daemon tells of them", async () => {
  const tab = await signedIn("web");
  await tab.locator(selected).waitFor();
  assert.doesNotMatch(await tab.locator(".branch .facts").textContent(), /region|host/);
  assert.equal(await tab.getByText("not uploaded").count(), 0);
  // These are the fields that a fleet adds.
  let uploaded = false;
  await tab.route(/\/v1\/(branches$|refs\/.*\/graph)/, async (route) => {
    const json = await (await route.fetch()).json();
    for (const branch of json.items ?? json.branches) Object.assign(branch, { region: "eu", host: "h-1" });
    for (const commit of json.commits ?? []) commit.uploaded = uploaded;
    await route.fulfill({ json });
  });
  await tab.reload();
  await sees(tab, ".branch .facts", "region eu · host h-1");
  await sees(tab, selected, "not uploaded");
  await sees(tab, ".commit .facts", "not uploaded");
  await shoot(tab, "not-uploaded");
  uploaded = true;
  await tab.locator(".commit").getByText("not uploaded").waitFor({ state: "detached" });
  await press(tab, "Escape");
  await sees(tab, ".row .labels", "host h-1");
  await shoot(tab, "hosts");
  await tab.unrouteAll({ behavior: "ignoreErrors" });
  await tab.close();
});

test("nothing promises memory where the machine has a GPU", async () => {
  assert.equal(await page.getByText("GPU").count(), 0);
  // These are the fields that a GPU adds.
  await page.route(/\/v1\/(branches$|refs\/.*\/graph)/, async (route) => {
    const json = await (await route.fetch()).json();
    for (const branch of json.items ?? json.branches) Object.assign(branch, { state: "running", shape: { ...branch.shape, gpu: true } });
    for (const commit of json.commits ?? []) Object.assign(commit, { disk_only: true, shape: { ...commit.shape, gpu: true } });
    await route.fulfill({ json });
  });
  await page.locator(".row", { hasText: "before" }).click();
  await sees(page, ".branch .facts", "GiB · GPU");
  await sees(page, selected, "disk only");
  await sees(page, ".commit header", "its disk and no memory");
  await shoot(page, "disk-only");
  const warns = async (key) => {
    await press(page, key);
    await sees(page, "dialog", /only its disk is kept.*boots/);
    await shoot(page, `disk-only-${key}`);
    await press(page, "Escape");
    await page.locator("dialog").waitFor({ state: "detached" });
  };
  for (const key of ["r", "s", "f"]) await warns(key);
  await press(page, "Escape");
  await sees(page, ".row .machine", "GPU");
  await warns("f");
  await page.unrouteAll({ behavior: "ignoreErrors" });
});

test("a read-only key gives a page that only reads, until it is revoked", async () => {
  const key = JSON.parse(await ramet("key", "create", "--read-only", "--json"));
  await page.getByLabel("Sign out").click();
  await page.getByLabel("API key").fill(key.secret);
  await press(page, "Enter");
  await sees(page, ".top", "read-only");
  await page.locator(".row", { hasText: "before" }).click();
  await sees(page, "h1", "before");
  await press(page, "x", "f", "t");
  assert.equal(await page.locator("main .actions button, dialog, .dock:visible").count(), 0);
  await press(page, "v");
  await sees(page, ".live [role=status]", "before is asleep");
  assert.equal(await page.getByLabel("Wake").count(), 0);
  assert.ok(!(await page.evaluate(() => JSON.stringify([sessionStorage, localStorage]))).includes(key.secret));
  await ramet("key", "rm", key.id);
  await sees(page, "[role=alert]", "sign-in has ended");
});
