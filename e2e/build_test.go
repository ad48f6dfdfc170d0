package e2e

import (
	"archive/tar"
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/ramet-vm/ramet/api"
)

// project returns a new folder with a Dockerfile, after a shell line has run in it.
func project(t *testing.T, dockerfile, line string) string {
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "Dockerfile"), []byte(dockerfile), 0o644))
	local(t, dir, line)
	return dir
}

// failedBuild runs a build that must fail at a step, and returns its error.
func (h *host) failedBuild(args ...string) api.Error {
	h.Helper()
	e := asJSON[struct{ Error api.Error }](h, "build", args...).Error
	if e.Code != api.CodeBuildFailed {
		h.Fatalf("ramet build %q: got %#v", args, e)
	}
	return e
}

func TestABuildsStepsRunInAContainerAndAreCommits(t *testing.T) {
	h := newHost(t)
	secret := "token-" + rand.Text()
	h.env = append(h.env, "TOKEN="+secret)
	dir := project(t, `FROM default AS tools
WORKDIR /work
COPY src/ ./
RUN --mount=type=cache,target=/cache/in --mount=type=secret,id=TOKEN --mount=type=tmpfs,target=/scratch <<END
set -e
echo once >>/cache/in/runs; cp /cache/in/runs runs; touch /scratch/gone
cat /run/secrets/TOKEN; cp /run/secrets/TOKEN /deleted; sync; rm /deleted
ln run.sh hard; chown 7:8 run.sh; chmod 4755 run.sh
sleep 1000 &
END

FROM default
COPY --from=tools /work /app
COPY --from=tools /etc/ca-certificates/update.d /hooks
USER nobody
RUN --network=none --mount=from=tools,source=/work,target=/mnt/w \
    id -un; cat /mnt/w/runs; ip -o link | wc -l; pgrep -c sleep; ! touch /mnt/w/new 2>/dev/null
`, `mkdir src; echo 'echo ran' >src/run.sh; ln -s run.sh src/link; echo '**/*.log' >.dockerignore; touch src/x.log`)
	built := h.ramet("build", "-t", "app", "--secret", "id=TOKEN", dir)
	equal(t, "the build", built.stdout, "app\n")
	has(t, built.stderr, "****")
	last := asJSON[api.Image](h, "image", "show", "app").Commit
	equal(t, "what the last step saw", h.ok("replay", last), "nobody\nonce\n1\n0")

	const list = `cd /app; stat -c '%n %A %u:%g %h' *; ./link; ls -d /hooks/* /cache /scratch /run/secrets /mnt/w 2>/dev/null; whoami`
	equal(t, "a spawn", h.sh(h.ok("spawn", "--image", "app"), list), `hard -rwsr-xr-x 7:8 2
link lrwxrwxrwx 0:0 1
run.sh -rwsr-xr-x 7:8 2
runs -rw-r--r-- 0:0 1
ran
nobody`)
	equal(t, "the steps from the cache", asJSON[api.Build](h, "build", "--secret", "id=TOKEN", dir).Cached, 9)

	h.ok("stop")
	equal(t, "the secret in any page", len(h.decrypted(secret)), 0)
}

func TestAFailedStepCanBeForkedAndDiffed(t *testing.T) {
	onlyInTestAll(t, slow)
	heavy(t)
	h := newFastHost(t)
	dir := project(t, "FROM default\nARG V=1\nWORKDIR /w\nRUN echo $V >half; echo why >&2; exit 3\n", "true")
	failure := h.failedBuild("--build-arg", "V=7", dir)
	equal(t, "the message", failure.Message, "Dockerfile line 4: the command exited with 3")
	equal(t, "its fork", h.sh(h.ok("fork", failure.Commit), "echo $PWD $V; cat half"), "/w 7\n7")
	changed := asJSON[api.Diff](h, "diff", failure.Commit).Files
	equal(t, "its diff", len(changed) == 1 && changed[0].Path == "/w/half", true)
	has(t, h.ok("log", failure.Commit), "RUN echo $V >half")

	// A program that is missing, and a user who is, fail like any other step.
	for cause, step := range map[string]string{"exited with 127": `RUN ["absent"]`, `no user "kim"`: "USER kim\nRUN true"} {
		has(t, h.failedBuild(project(t, "FROM default\n"+step, "true")).Message, cause)
	}
}

func TestABuildFromARegistryAndAnArchiveStartsItsService(t *testing.T) {
	onlyInTestAll(t, slow)
	heavy(t)
	h := newFastHost(t)
	images := newPrivateRegistry(t)
	base := images.push("base", makeImage(t, "amd64", v1.Config{OnBuild: []string{"ENV TRIGGERED=yes"}},
		[]entry{busybox(t), link(tar.TypeSymlink, "bin/sh", "busybox")}))
	h.env = images.logIn()

	dir := project(t, `FROM ./pages.tar.gz AS pages
FROM `+base+`
COPY --from=pages /page /www/index.html
RUN echo $TRIGGERED >>/www/index.html
HEALTHCHECK CMD busybox wget -qO- 127.0.0.1:8080
CMD echo $$-$RANDOM >/started; exec busybox httpd -f -p 8080 -h /www
`, "true")
	pages := saveCompressed(t, makeImage(t, "amd64", v1.Config{}, []entry{file("page", "up ")}), "pages:v1")
	check(t, os.WriteFile(filepath.Join(dir, "pages.tar.gz"), pages.Bytes(), 0o644))
	h.ok("build", "-t", "web", "--start", dir)

	const ask = "busybox wget -qO- 127.0.0.1:8080; busybox cat /started"
	first := h.sh(h.ok("spawn", "--image", "web"), ask)
	has(t, first, "up yes\n")
	equal(t, "another spawn has the same process", h.sh(h.ok("spawn", "--image", "web"), ask), first)
}

func TestABuildThatIsKilledOrFillsTheDiskLeavesOnlyItsFinishedSteps(t *testing.T) {
	onlyInTestAll(t, slow)
	h, leave := newSmallHost(t, plain, "RAMET_MIN_FREE_DISK=80M")
	const finished = "FROM default\nRUN echo kept >/kept\n"
	h.ok("build", "-t", "kept", project(t, finished, "true"))
	h.ok("gc")
	before := asJSON[api.Org](h, "org", "show").Used.StoredBytes
	wantNothingLeft := func(after string) {
		t.Helper()
		equal(t, "VMs "+after, h.countVMs(), 0)
		h.ok("gc")
		equal(t, "commits "+after, asJSON[api.Inspection](h, "check").Commits, 2)
		if grown := asJSON[api.Org](h, "org", "show").Used.StoredBytes - before; grown > 1<<20 {
			t.Errorf("the store has grown by %d bytes %s", grown, after)
		}
	}

	leave(170 << 20)
	flood := project(t, finished+"RUN dd if=/dev/urandom of=/f bs=1M oflag=direct", "true")
	h.refused(api.CodeDiskFull, "line 3", "build", flood)
	leave(-1)
	wantNothingLeft("after a full disk")

	cmd := h.command("build", project(t, finished+"RUN head -c 24M /dev/urandom >/f; sync; echo written''-all; sleep 1000", "true"))
	progress := must(cmd.StderrPipe())
	check(t, cmd.Start())
	for seen, buf := "", make([]byte, 4096); !strings.Contains(seen, "written-all"); {
		seen += string(buf[:must(progress.Read(buf))])
	}
	check(t, cmd.Process.Kill())
	_ = cmd.Wait()
	h.crash()
	wantNothingLeft("after a kill")
	equal(t, "the finished steps", asJSON[api.Build](h, "build", project(t, finished, "true")).Cached, 2)
}

// aBuildOnTwoHostsRunsOnce has a step that gives another result each time that it runs.
func (x trio) aBuildOnTwoHostsRunsOnce() {
	dir := project(x.T, "FROM counting\nCOPY note /\nRUN cat /proc/sys/kernel/random/uuid | tee -a /note\n", "echo copied >note")
	onA := x.a.begin(x.a.command("build", "-t", "shared", dir))
	x.b.ok("build", "-t", "shared", dir)
	equal(x, "the build on the other host", onA().code, 0)
	built := asJSON[api.Build](x.c.host, "build", "-t", "shared", dir)
	equal(x, "the steps that a third host finds", built.Cached, 3)
	fork := x.c.ok("fork", built.Image.Commit, "--region", "c")
	equal(x, "the file", x.c.sh(fork, "cat /note"), "copied\n"+x.c.ok("replay", built.Image.Commit))
	x.c.ok("release", fork)
	x.c.ok("image", "rm", "shared")
	equal(x, "the steps that were made", asJSON[api.Pruned](x.c.host, "image", "prune").Steps, 3)
}
