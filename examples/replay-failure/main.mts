import assert from "node:assert/strict";
import { Ramet } from "ramet";

const ramet = new Ramet();

// The second step leaves a process behind that holds a lock. No file shows that.
const migrate = "flock --nonblock /run/db.lock echo migrated || { echo 'the database is locked' >&2; exit 1; }";
const steps = [
  "mkdir -p /srv/db && echo rows >/srv/db/table",
  "exec 9>/run/db.lock && flock 9 && { sleep 1d >/dev/null 2>&1 & echo $! >/run/backup.pid; }",
  migrate,
  "kill $(cat /run/backup.pid)", // the clean-up destroys the evidence
];

await using job = (await ramet.spawn()).releasing();
for (const step of steps) await ramet.run(job, step);

const failed = (await ramet.getCommits(job, { kind: "exec" })).find((commit) => commit.exitCode !== 0);
assert.ok(failed);
assert.equal(failed.command, migrate);
console.log(`Step ${failed.depth} exited with ${String(failed.exitCode)}.`);

const frames = [];
for await (const frame of ramet.replay(failed)) frames.push(frame.data);
const printed = Buffer.concat(frames).toString();
assert.equal(printed, "the database is locked\n");
console.log(`It printed: ${printed.trim()}`);

{
  await using before = (await ramet.restore(`${failed.id}~1`)).releasing();
  const again = await ramet.run(before, failed.command);
  assert.deepEqual([again.exitCode, again.stderr], [failed.exitCode, printed]);
  console.log(`Restored to the step before, it fails again: ${again.stderr.trim()}`);
}

await using fixed = (await ramet.restore(`${failed.id}~1`)).releasing();
await ramet.run(fixed, "kill $(cat /run/backup.pid) && flock --wait 60 /run/db.lock true");
const passed = await ramet.run(fixed, failed.command);
assert.deepEqual([passed.exitCode, passed.stdout], [0, "migrated\n"]);
console.log(`Restored again, with the lock's holder ended, it passes: ${passed.stdout.trim()}`);
