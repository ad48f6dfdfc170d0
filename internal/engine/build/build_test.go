package build_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/engine/build"
	. "github.com/ramet-vm/ramet/internal/engine/enginetest"
	"github.com/ramet-vm/ramet/internal/engine/lent/lenttest"
	"github.com/ramet-vm/ramet/internal/engine/tenant"
	"github.com/ramet-vm/ramet/internal/folder"
)

// project is a folder to build, and an engine that builds it on fake machines.
type project struct {
	*Rig
	dir      string
	machines *machines
}

func newProject(r *Rig) *project {
	p := &project{dir: r.T.TempDir()}
	p.use(r)
	return p
}

func (p *project) use(r *Rig) {
	p.Rig = r
	p.machines = &machines{repo: r.Builder.Repo()}
	r.Builder.UseMachines(p.machines)
}

func inProject(t *testing.T, test func(t *testing.T, p *project)) {
	t.Helper()
	Run(t, func(t *testing.T, r *Rig) { test(t, newProject(r)) })
}

// write takes names and texts in turn.
func (p *project) write(namesAndTexts ...string) {
	for i := 0; i < len(namesAndTexts); i += 2 {
		path := filepath.Join(p.dir, namesAndTexts[i])
		Must(p.T, os.MkdirAll(filepath.Dir(path), 0o755))
		Must(p.T, os.WriteFile(path, []byte(namesAndTexts[i+1]), 0o644))
	}
}

// outcome is a build's result, with all that it reported.
type outcome struct {
	api.Build
	// states has a letter for each step: c if it was cached, d if it was done, and f if it failed.
	states  string
	commits []string
	output  string
	waited  bool
}

func (p *project) try(ctx context.Context, req api.BuildRequest) (o outcome, err error) {
	o.Build, err = p.Builder.Build(ctx, req, lenttest.Lend(p.T, p.dir), func(progress api.BuildProgress) {
		o.output += string(progress.Data)
		o.waited = o.waited || progress.State == api.BuildWaiting
		if s := progress.State; s == api.BuildCached || s == api.BuildDone || s == api.BuildFailed {
			o.states += string(s[0])
			o.commits = append(o.commits, progress.Commit)
		}
	})
	return o, err
}

func (p *project) buildWith(req api.BuildRequest) outcome {
	p.T.Helper()
	o, err := p.try(p.Ctx, req)
	Must(p.T, err)
	return o
}

// build builds the lines of a Dockerfile after FROM default, as the image app.
func (p *project) build(lines ...string) outcome {
	p.T.Helper()
	return p.buildWith(request(lines...))
}

func request(lines ...string) api.BuildRequest {
	return api.BuildRequest{Name: "app", Dockerfile: "FROM default\n" + strings.Join(lines, "\n")}
}

func (p *project) fail(req api.BuildRequest, code api.Code, cause string) (outcome, api.Error) {
	p.T.Helper()
	o, err := p.try(p.Ctx, req)
	failure, ok := errors.AsType[*api.Error](err)
	if !ok || failure.Code != code || !strings.Contains(failure.Message, cause) {
		p.T.Fatalf("got %v [%s], want %q [%s]", err, api.CodeOf(err), cause, code)
	}
	return o, *failure
}

func (p *project) spawn(image string) string {
	p.T.Helper()
	b, err := p.Creator.Spawn(p.Ctx, api.SpawnRequest{Image: image})
	Must(p.T, err)
	return b.ID
}

// collect returns the number of commits that a collection leaves, all of which must be whole.
func (p *project) collect() int {
	p.T.Helper()
	_, err := p.Collector.Collect(p.Ctx)
	Must(p.T, err)
	found, err := p.Checker.Check(p.Ctx, true)
	Must(p.T, err)
	if len(found.Damage) > 0 {
		p.T.Errorf("the check finds %+v", found.Damage)
	}
	return found.Commits
}

func TestEachStepIsACommitWithItsOutputAndItsSettings(t *testing.T) {
	inProject(t, func(t *testing.T, p *project) {
		p.write("a", "one")
		o := p.build("RUN echo first", "ENV MODE=fast", "WORKDIR /app", "COPY a .", "RUN echo second; write /app/b $MODE", "USER kim")
		Equal(t, "the steps", o.states, "ddddddd")
		Equal(t, "the output", o.output, "first\nsecond\n")
		Equal(t, "the image's commit", o.Image.Commit, o.commits[6])
		Equal(t, "its history", p.Kinds(o.Image.Commit), strings.TrimSpace(strings.Repeat("build ", 7)))
		Equal(t, "a step's own output", PrintedBy(p.Rig, o.commits[5]), "second\n")
		Equal(t, "a file before its step", p.Cat(o.commits[3], "/app/a"), "")
		Equal(t, "a file at its step", p.Cat(o.commits[4], "/app/a"), "one")

		Equal(t, "a fork before ENV", p.Sh(p.ForkOf(o.commits[1]), "printenv MODE"), "")
		fork := p.ForkOf(o.commits[2])
		Equal(t, "a fork after it", p.Sh(fork, "printenv MODE; whoami"), "fast\nroot")
		Equal(t, "the fork's output", PrintedBy(p.Rig, fork), "first\nfast\nroot\n")
		Equal(t, "a spawn", p.Sh(p.spawn("app"), "cat /app/b; whoami"), "fastkim")

		released, err := p.Branches.List(p.Ctx, api.StateReleased, nil)
		Must(t, err)
		Equal(t, "the released branches", len(released), 0)
		Equal(t, "the machines that were started", p.machines.started, 1)
		Equal(t, "the machines that are left", p.machines.open, 0)
	})
}

func TestAStepIsCachedByItsParentItsInstructionAndItsFiles(t *testing.T) {
	inProject(t, func(t *testing.T, p *project) {
		p.write("a", "1", "b", "1", "unused", "1", "src/x.log", "1", ".dockerignore", "\xef\xbb\xbf**/*.log\r\n")
		lines := []string{"ARG V=1", "COPY a src /", "RUN write /v $V", "COPY b /", "RUN echo last"}
		first := p.build(lines...)
		p.machines.started = 0

		p.write("unused", "2", "src/x.log", "2", "a", "1")
		again := p.build(lines...)
		Equal(t, "after changes that no step sees", again.states, "cccccc")
		Equal(t, "the count", again.Cached, 6)
		Equal(t, "the image", again.Image.ID, first.Image.ID)
		Equal(t, "the machines that it needed", p.machines.started, 0)

		p.write("b", "2")
		Equal(t, "after a change of a file", p.build(lines...).states, "ccccdd")
		Must(t, os.Chmod(filepath.Join(p.dir, "b"), 0o755))
		Equal(t, "after a change of its mode", p.build(lines...).states, "ccccdd")
		Equal(t, "with another last line", p.build(append(lines[:4:4], "RUN echo other")...).states, "cccccd")

		req := request(lines...)
		req.Args = map[string]string{"V": "2", "UNUSED": "x"}
		Equal(t, "with another argument", p.buildWith(req).states, "cccddd")
		req.Args["HTTP_PROXY"] = "http://proxy.test"
		Equal(t, "with a proxy", p.buildWith(req).states, "cccccc")
		req.Network = api.Egress{Mode: api.EgressNone}
		Equal(t, "with another network", p.buildWith(req).states, "cccddd")
		req.NoCache = true
		anew := p.buildWith(req)
		Equal(t, "without the cache", anew.states, "cddddd")
		req.NoCache = false
		Equal(t, "the build after that", p.buildWith(req).Image.ID, anew.Image.ID)

		p.use(p.Restart())
		Equal(t, "after a restart", p.buildWith(req).states, "cccccc")
	})
}

func TestACopyFromAStageIsCachedByTheFilesContent(t *testing.T) {
	inProject(t, func(t *testing.T, p *project) {
		stages := func(work string) outcome {
			return p.build("RUN "+work, "FROM default", "COPY --from=0 /out /in", "RUN cp /in /used")
		}
		stages("write /out same; write /junk 1")
		Equal(t, "a stage that gives the same file", stages("write /out same; write /junk 2").states, "cdccc")
		Equal(t, "one that gives another", stages("write /out other").states, "cdcdd")
		Equal(t, "the file", p.Sh(p.spawn("app"), "cat /used"), "other")
	})
}

func TestTheSameBuildTwiceAtOnceRunsOnce(t *testing.T) {
	inProject(t, func(t *testing.T, p *project) {
		req := request("RUN sleep 1", "ENV A=1", "RUN sleep 2", "FROM default", "RUN sleep 3", "COPY --from=0 / /")
		var waits []func() (outcome, error)
		for range 3 {
			waits = append(waits, Later(func() (outcome, error) { return p.try(p.Ctx, req) }))
		}
		images, waited := map[string]bool{}, 0
		for _, wait := range waits {
			o, err := wait()
			Must(t, err)
			images[o.Image.ID] = true
			if o.waited {
				waited++
			}
		}
		Equal(t, "what ran", p.machines.takeRan(), "sleep 1|sleep 2|sleep 3")
		Equal(t, "the images", len(images), 1)
		Equal(t, "two builds said that they wait", waited >= 2, true)
	})
}

func TestABuildThatWaitsTakesOverFromOneThatIsKilled(t *testing.T) {
	inProject(t, func(t *testing.T, p *project) {
		req := request("RUN sleep 10")
		ctx, kill := context.WithCancel(p.Ctx)
		first := Later(func() (outcome, error) { return p.try(ctx, req) })
		time.Sleep(time.Second)
		second := Later(func() (outcome, error) { return p.try(p.Ctx, req) })
		time.Sleep(time.Second)
		kill()
		_, err := first()
		Equal(t, "the first build fails", err != nil, true)
		o, err := second()
		Must(t, err)
		Equal(t, "the second", o.states, "cd")
	})
}

func TestAFailedStepNamesItsCommit(t *testing.T) {
	inProject(t, func(t *testing.T, p *project) {
		req := request("ARG V=7", "RUN write /half done; echo why; exit 3", "RUN echo never")
		o, failure := p.fail(req, api.CodeBuildFailed, "line 3: the command exited with 3")
		Equal(t, "the steps", o.states, "ddf")
		Equal(t, "the hint names the commit", strings.Contains(failure.Hint, "ramet fork "+failure.Commit), true)
		p.collect()
		Equal(t, "its output", PrintedBy(p.Rig, failure.Commit), "why\n")
		Equal(t, "a fork of it", p.Sh(p.ForkOf(failure.Commit), "cat /half; printenv V"), "done7")

		again, _ := p.fail(req, api.CodeBuildFailed, "exited with 3")
		Equal(t, "the next build", again.states, "ccf")
		_, err := p.Images.Get(p.Ctx, "app")
		WantCode(t, "the image", err, api.CodeNotFound)

		o, failure = p.fail(request("ARG V=7", "COPY gone /"), api.CodeBuildFailed, "line 3: the build's folder has no gone")
		Equal(t, "the commit of a step that did nothing", failure.Commit, o.commits[1])
	})
}

func TestWhatCannotBeBuiltIsRefusedBeforeTheFirstStep(t *testing.T) {
	inProject(t, func(t *testing.T, p *project) {
		with := func(change func(*api.BuildRequest)) api.BuildRequest {
			req := request("RUN echo")
			change(&req)
			return req
		}
		for cause, req := range map[string]api.BuildRequest{
			"line 3: a mount of type ssh":      request("RUN echo", "RUN --mount=type=ssh echo"),
			"line 3: the secret t is required": request("RUN echo", "RUN --mount=type=secret,id=t,required echo"),
			"line 3: it is not UTF-8":          request("# caf\xe9", "RUN echo caf\xe9"),
			"line 3: a RUN may have at most":   request("RUN echo", "RUN"+strings.Repeat(" --mount=type=cache,target=/c", 32)+" echo"),
			"cannot name an image":             with(func(r *api.BuildRequest) { r.Name = "Not A Name" }),
			"no stage named":                   with(func(r *api.BuildRequest) { r.Target = "test" }),
			"no command to start":              with(func(r *api.BuildRequest) { r.Start = true }),
			"has one Dockerfile":               with(func(r *api.BuildRequest) { r.File = "Dockerfile" }),
			"is no Dockerfile's text":          {Dockerfile: "docker/Dockerfile.dev"},
			"not a path in the build's folder": {Dockerfile: "FROM ../image.tar"},
		} {
			o, _ := p.fail(req, api.CodeInvalidRequest, cause)
			Equal(t, cause, o.states, "")
		}
		p.fail(api.BuildRequest{}, api.CodeNotFound, "the folder has no Dockerfile")
		Equal(t, "the machines", p.machines.started, 0)
	})
}

func TestTheDockerfileIsReadAsEditorsSaveIt(t *testing.T) {
	inProject(t, func(t *testing.T, p *project) {
		const text = "FROM default\nCOPY . /\nRUN write /a \\\nb\n"
		p.write("Containerfile", text, "x", "", "docker/windows", "\xef\xbb\xbf"+strings.ReplaceAll(text, "\n", "\r\n"))
		plain := p.buildWith(api.BuildRequest{})
		Equal(t, "an image without a name", plain.Image.Name, plain.Image.ID)
		Equal(t, "with a byte-order mark and CRLF", p.buildWith(api.BuildRequest{File: "docker/windows"}).Image.ID, plain.Image.ID)

		p.write("docker/windows.dockerignore", "x")
		own := p.buildWith(api.BuildRequest{File: "docker/windows"})
		Equal(t, "with a list of its own", own.states, "cdd")
	})
}

func TestAKilledBuildLeavesOnlyItsFinishedSteps(t *testing.T) {
	req := request("RUN write /a 1", "RUN echo started; flood")
	for name, end := range map[string]func(p *project, cancel func()){
		"its client leaves": func(_ *project, cancel func()) { cancel() },
		"the power fails":   func(p *project, _ func()) { p.use(p.Crash()) },
		"the quota is used up": func(p *project, _ func()) {
			Must(p.T, p.Rules.SetTerms(p.Ctx, tenant.Terms{Quotas: api.Quotas{Resources: api.Resources{StoredBytes: 8 << 20}}}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			inProject(t, func(t *testing.T, p *project) {
				p.build("RUN write /a 1")
				Must(t, p.Images.Remove(p.Ctx, "app"))
				p.collect()
				before, shops := p.Home.Files.Size(), p.machines

				ctx, cancel := context.WithCancel(p.Ctx)
				defer cancel()
				wait := Later(func() (outcome, error) { return p.try(ctx, req) })
				time.Sleep(4500 * time.Millisecond)
				end(p, cancel)
				_, err := wait()
				Equal(t, "the build fails", err != nil, true)
				Equal(t, "the machines that are left", shops.open, 0)
				if name == "the quota is used up" {
					WantCode(t, "the build", err, api.CodeQuotaExceeded)
					synctest.Wait()
					Equal(t, "there is room again without a collection", p.Home.Files.Size() < 1<<20, true)
				}

				Equal(t, "the commits", p.collect(), 2)
				if grown := p.Home.Files.Size() - before; grown > 4096 {
					t.Errorf("the store has grown by %d bytes", grown)
				}
				Equal(t, "the next build", p.build("RUN write /a 1", "RUN echo").states, "ccd")
			})
		})
	}
}

func TestTheCacheKeepsWhatImagesHaveAndWhatWasUsedLately(t *testing.T) {
	inProject(t, func(t *testing.T, p *project) {
		p.build("RUN write /a old", "RUN write /b old")
		kept := request("RUN write /a kept")
		kept.Name = "kept"
		first := p.buildWith(kept)
		kept.Name, kept.NoCache = "app", true
		p.buildWith(kept)
		Equal(t, "at first", p.collect(), 5)

		time.Sleep(build.CacheLife - time.Hour)
		p.fail(request("RUN write /a old", "COPY gone /"), api.CodeBuildFailed, "gone")
		time.Sleep(2 * time.Hour)
		Equal(t, "once one step was unused for a week", p.collect(), 4)

		fork := p.ForkOf(p.build("RUN write /a forked").Image.Commit)
		Must(t, p.Images.Remove(p.Ctx, "app"))
		pruned, err := p.BuildCache.Prune(p.Ctx)
		Must(t, err)
		Equal(t, "the steps that are pruned", pruned.Steps, 3)
		Equal(t, "an image's, and the fork's", p.collect(), 3)
		Equal(t, "the image's step", p.Cat(first.Image.Commit, "/a"), "kept")

		p.Ask(fork, branch.Release)
		Must(t, p.Images.Remove(p.Ctx, "kept"))
		_, err = p.BuildCache.Prune(p.Ctx)
		Must(t, err)
		Equal(t, "at last", p.collect(), 0)
	})
}

func TestAPruneSparesARunningBuildAndEveryStageOfAnImage(t *testing.T) {
	inProject(t, func(t *testing.T, p *project) {
		prune := func() {
			_, err := p.BuildCache.Prune(p.Ctx)
			Must(t, err)
			p.collect()
		}
		req := request("RUN write /a 1", "RUN sleep 10", "HEALTHCHECK CMD test -e /up", "CMD sleep 10; echo >/up; sleep 100000")
		req.Start = true
		wait := Later(func() (outcome, error) { return p.try(p.Ctx, req) })
		time.Sleep(5 * time.Second)
		prune()
		// By now the service is starting.
		time.Sleep(10 * time.Second)
		prune()
		o, err := wait()
		Must(t, err)
		prune()
		Equal(t, "the image's last step", p.Cat(o.Image.Commit, "/a"), "1")

		stages := []string{"RUN write /out 1", "FROM default", "COPY --from=0 /out /"}
		p.build(stages...)
		prune()
		Equal(t, "a build of two stages after a prune", p.build(stages...).states, "cccc")
	})
}

func TestASmallDockerfileCannotTakeMuchOfTheDaemon(t *testing.T) {
	inProject(t, func(t *testing.T, p *project) {
		for _, lines := range []string{
			"ENV A=x\n" + strings.Repeat("ENV A=$A$A\n", 60),
			"ENV A=xxxx\n" + strings.Repeat("ENV A=${A//x/$A}\n", 10),
			"EXPOSE" + strings.Repeat(" 1-65535", 1000),
		} {
			p.fail(request(lines), api.CodeInvalidRequest, "once its variables are expanded")
		}
		for i := range 100 {
			Must(t, os.Symlink(".", filepath.Join(p.dir, fmt.Sprint(i))))
		}
		p.fail(request("COPY */*/*/*/*/*/*/none* /x/"), api.CodeBuildFailed, "there are more than")
		p.fail(request("WORKDIR "+strings.Repeat("/a", 30_000)), api.CodeBuildFailed, "is longer than 4096 bytes")
	})
}

func TestMountsAreNoPartOfTheImage(t *testing.T) {
	// An empty volume is made by mke2fs, so this test is on the real clock.
	p := newProject(Open(t, NewHome(t)))
	p.write("src/a", "from the folder ")
	counting := func(word string) string { return "RUN --mount=type=cache,target=/c append /c/n " + word + "; cat /c/n" }
	Equal(t, "a new cache", p.build(counting("1")).output, "1")
	Equal(t, "a cache in a later build", p.build(counting("2")).output, "12")
	p.collect()
	Equal(t, "after a collection", p.build(counting("3")).output, "123")
	Equal(t, "a cache with another id", p.build("RUN --mount=type=cache,id=x,target=/c append /c/n 4; cat /c/n").output, "4")
	pruned, err := p.BuildCache.Prune(p.Ctx)
	Must(t, err)
	Equal(t, "the caches that are pruned", pruned.Mounts, 2)
	Equal(t, "a cache after that", p.build(counting("5")).output, "5")

	lines := []string{
		"RUN write /out from a stage", "FROM default",
		"RUN --mount=source=src,target=/s --mount=from=0,source=/out,target=/o cat /s/a; cat /o",
	}
	o := p.build(lines...)
	Equal(t, "bind mounts", o.output, "from the folder from a stage")
	Equal(t, "what is left of them", p.Cat(o.Image.Commit, "/s/a")+p.Cat(o.Image.Commit, "/o"), "")
	p.write("src/a", "changed")
	Equal(t, "after a change of a mounted file", p.build(lines...).states, "cccd")
}

func TestASecretEntersNoCommit(t *testing.T) {
	inProject(t, func(t *testing.T, p *project) {
		const value = "token-0123456789"
		with := func(lines ...string) api.BuildRequest {
			req := request(lines...)
			req.Secrets = map[string]string{"t": value + "\n"}
			return req
		}
		const prints = "RUN --mount=type=secret,id=t --mount=type=secret,id=t,env=T cat /run/secrets/t; echo is $T"
		Equal(t, "without the secret", p.build(prints).output, "is \n")
		o := p.buildWith(with(prints))
		Equal(t, "with it", o.output, "****\nis ****\n\n")
		Equal(t, "the commit's output", PrintedBy(p.Rig, o.Image.Commit), o.output)
		rotated := with(prints)
		rotated.Secrets["t"] = "another value"
		Equal(t, "with another value", p.buildWith(rotated).states, "cc")

		const copies = "RUN --mount=type=secret,id=t cp /run/secrets/t /left"
		masked := strings.Repeat("*", len(value))
		_, failure := p.fail(with(copies), api.CodeBuildFailed, "line 2: the step left the secret t in a file")
		Equal(t, "the file of a step that left it", p.Cat(failure.Commit, "/left"), masked)
		_, failure = p.fail(with(copies+"; exit 1"), api.CodeBuildFailed, "exited with 1")
		Equal(t, "the file of a step that failed", p.Cat(failure.Commit, "/left"), masked)
		p.write("token", value+"\n")
		p.build("COPY . /")
		p.fail(with("COPY . /"), api.CodeBuildFailed, "would copy the secret t, which is in ./token")
		Equal(t, "a step that has the text, and never had the secret", p.buildWith(with("RUN write /a "+value)).states, "cd")
	})
}

func TestABuildFromATagHasItsFilesAndNoMoreOfTheNetwork(t *testing.T) {
	inProject(t, func(t *testing.T, p *project) {
		closed := api.Egress{Mode: api.EgressNone}
		opts := api.BranchOptions{Env: map[string]string{"A": "inherited"}, Policies: api.Policies{Network: &closed}}
		b, err := p.Creator.Spawn(p.Ctx, api.SpawnRequest{BranchOptions: opts})
		Must(t, err)
		p.Sh(b.ID, "echo unsynced >/note")
		_, err = p.Commits.Tag(p.Ctx, api.TagRequest{Name: "prepared", Ref: b.ID})
		Must(t, err)

		p.fail(api.BuildRequest{Name: "prepared", Dockerfile: "FROM default"}, api.CodeNameTaken, "a tag is named prepared")
		o := p.buildWith(api.BuildRequest{Dockerfile: "FROM prepared\nRUN cat /note; echo $A"})
		Equal(t, "the output", o.output, "unsynced\ninherited\n")
		Equal(t, "the build's network", p.machines.network.Mode, api.EgressNone)
		Equal(t, "that of a fork of its step", p.Show(p.ForkOf(o.Image.Commit)).Network.Mode, api.EgressNone)
		p.buildWith(api.BuildRequest{Name: "later", Dockerfile: "FROM " + o.Image.ID})
		Equal(t, "that of a spawn of an image built on it", p.Show(p.spawn("later")).Network.Mode, api.EgressNone)
	})
}

func TestStartStoresTheImageOnlyOnceItsServiceIsUp(t *testing.T) {
	inProject(t, func(t *testing.T, p *project) {
		started := func(command string) api.BuildRequest {
			req := request("HEALTHCHECK CMD test -e /up", "CMD "+command)
			req.Start = true
			return req
		}
		good := p.buildWith(started("echo once >>/up; sleep 100000"))
		Equal(t, "a spawn", p.Sh(p.spawn("app"), "cat /up"), "once")
		Equal(t, "an image from it", p.buildWith(api.BuildRequest{Dockerfile: "FROM app\nENV A=1"}).Image.Started, true)
		Equal(t, "one with another command", p.buildWith(api.BuildRequest{Dockerfile: "FROM app\nCMD x"}).Image.Started, false)

		o, failure := p.fail(started("exit 4"), api.CodeServiceFailed, "4")
		Equal(t, "the commit to look into", failure.Commit, o.commits[2])
		stored, err := p.Images.Get(p.Ctx, "app")
		Must(t, err)
		Equal(t, "the image of that name", stored.ID, good.Image.ID)
	})
}

func TestASpawnHasTheDiskThatItsImageWasBuiltWith(t *testing.T) {
	inProject(t, func(t *testing.T, p *project) {
		p.build("RUN write /a 1")
		req := request("RUN write /a 1", "RUN write /b 1")
		req.Shape.DiskBytes = 30 << 30
		p.buildWith(req)
		Equal(t, "the disk", p.Show(p.spawn("app")).Shape.DiskBytes, 30<<30)
		p.build("RUN write /a 1", "RUN write /b 1")
		Equal(t, "the disk after a build that asks for none", p.Show(p.spawn("app")).Shape.DiskBytes, 20<<30)
	})
}

func TestAFileThatChangesDuringItsStepIsNotCached(t *testing.T) {
	inProject(t, func(t *testing.T, p *project) {
		p.write("a", "old")
		editor := lenttest.Client{Dir: p.dir, Before: func(req folder.Request) bool {
			if req.Op == folder.OpRead {
				p.write("a", "new")
			}
			return true
		}}
		_, err := p.Builder.Build(p.Ctx, request("COPY a /"), editor.Lend(t), func(api.BuildProgress) {})
		WantCode(t, "the build", err, api.CodeBuildFailed)
		p.write("a", "old")
		Equal(t, "the file of the next build", p.Cat(p.build("COPY a /").Image.Commit, "/a"), "old")
	})
}

// server answers every request with its text, and counts them.
type server struct {
	text     string
	requests int
}

func (s *server) RoundTrip(r *http.Request) (*http.Response, error) {
	s.requests++
	status := http.StatusOK
	if strings.HasSuffix(r.URL.Path, "gone") {
		status = http.StatusNotFound
	}
	return &http.Response{StatusCode: status, Body: io.NopCloser(strings.NewReader(s.text))}, nil
}

func TestAddOfAURL(t *testing.T) {
	inProject(t, func(t *testing.T, p *project) {
		web := &server{text: "one"}
		p.Builder.UseTransport(web, t.TempDir())
		const plain = "ADD https://files.test/dir/tool?v=1 /bin/"
		Equal(t, "the file", p.Cat(p.build(plain).Image.Commit, "/bin/tool"), "one")
		Equal(t, "the same content", p.build(plain).states, "cc")
		web.text = "two"
		Equal(t, "other content", p.build(plain).states, "cd")

		pinned := fmt.Sprintf("ADD --checksum=sha256:%x https://files.test/tool /", sha256.Sum256([]byte("two")))
		p.build(pinned)
		web.text, web.requests = "three", 0
		p.build(pinned)
		Equal(t, "the requests for a cached file with a checksum", web.requests, 0)
		p.fail(request("ENV A=1", pinned), api.CodeBuildFailed, "line 3: cannot download the URL: its checksum is")
		p.fail(request("ADD https://files.test/gone /"), api.CodeBuildFailed, "404 Not Found")
	})
}
