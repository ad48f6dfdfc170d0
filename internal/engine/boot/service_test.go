package boot_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	. "github.com/ramet-vm/ramet/internal/engine/enginetest"
	"github.com/ramet-vm/ramet/internal/engine/fault/faulttest"
	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/engine/vmhost"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// database counts its starts in /starts, and is healthy five seconds after each.
var database = api.Service{
	Entrypoint:  []string{"bash", "-c"},
	Cmd:         []string{"echo started >>/starts; env; sleep 5; echo up >/dev/shm/up; sleep 1000000"},
	Healthcheck: &api.Healthcheck{Test: []string{"CMD-SHELL", "test -e /dev/shm/up"}},
}

// storeImage stores the default image's disk as the image db, with the given settings.
func storeImage(r *Rig, settings catalog.Image) {
	r.T.Helper()
	Must(r.T, r.Images.Warm(r.Ctx, "default", api.Shape{}))
	rows, err := r.Catalog.Org(r.Ctx, r.ID)
	Must(r.T, err)
	all, err := rows.Templates(r.Ctx)
	Must(r.T, err)
	for _, t := range all {
		if strings.HasPrefix(t.ID, "disk-") {
			t.ID, t.Build, t.Image = repo.ImagePrefix+"db", "sha256:db", settings
			t.Image.Name = "db"
			Must(r.T, rows.AddTemplate(r.Ctx, t))
		}
	}
}

func spawnDB(r *Rig, req api.SpawnRequest) string {
	r.T.Helper()
	req.Image = "db"
	b, err := r.Creator.Spawn(r.Ctx, req)
	Must(r.T, err)
	return b.ID
}

// wantUp checks that the database is healthy, and how often it has been started on the branch's disk.
func wantUp(r *Rig, what, b string, starts int) {
	r.T.Helper()
	Equal(r.T, what, r.Sh(b, "cat /starts; cat /dev/shm/up; sync"), strings.Repeat("started\n", starts)+"up")
}

func wantText(t *testing.T, what, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%s is %q, and lacks %q", what, got, part)
		}
	}
}

func coldFork(r *Rig, ref string) api.Branch {
	r.T.Helper()
	forks, err := r.Creator.Fork(r.Ctx, api.ForkRequest{Ref: ref, ForkOptions: api.ForkOptions{Cold: true}})
	Must(r.T, err)
	return forks[0]
}

func TestASpawnStartsTheServiceAndEachBootStartsItAgain(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		storeImage(r, catalog.Image{Service: database, Env: []string{"PASSWORD=none", "PORT=1"}})
		Equal(t, "starts without --start", r.Sh(spawnDB(r, api.SpawnRequest{}), "cat /starts; true"), "")

		began := time.Now()
		b := spawnDB(r, api.SpawnRequest{Start: true, BranchOptions: api.BranchOptions{Env: map[string]string{"PASSWORD": "secret"}}})
		Equal(t, "seconds until it is seen to be healthy", int(time.Since(began).Seconds()), 5)
		wantUp(r, "a fork of the head", r.ForkOf(r.Show(b).Head), 1)
		wantText(t, "the log", r.Sh(b, "cat "+guestproto.ServiceLog), "PASSWORD=secret", "PORT=1")

		again, err := r.Creator.SpawnFrom(r.Ctx, b, api.SpawnRequest{Start: true})
		Must(t, err)
		wantUp(r, "--start of a commit in which it runs", again.ID, 1)
		wantUp(r, "a cold fork", coldFork(r, b).ID, 2)
		r.Ask(b, branch.Hibernate)
		wantUp(r, "a wake", b, 1)
		for i, shutdown := range []string{"reboot -f", "poweroff -f"} {
			_, _ = r.Do(b, Line(shutdown))
			wantUp(r, shutdown, b, 2+i)
		}
		Equal(t, "starts with the password", strings.Count(r.Sh(b, "cat "+guestproto.ServiceLog), "PASSWORD=secret"), 3)
	})
}

func TestWhenAServiceIsReadyOrHasFailed(t *testing.T) {
	const stays = "echo last words; sleep 1000000"
	check := func(line string) *api.Healthcheck {
		return &api.Healthcheck{Test: []string{"CMD", line}, IntervalMS: 2000, TimeoutMS: 100, StartPeriodMS: 10000, Retries: 2}
	}
	echoPort := fmt.Sprint(EchoPort, "/tcp")
	for name, c := range map[string]struct {
		line    string
		service api.Service
		seconds int
		failure []string
	}{
		"nothing to check": {line: stays, seconds: 1},
		"one port of two":  {line: stays, service: api.Service{Expose: []string{"1/tcp", echoPort}}, seconds: 1},
		"only UDP":         {line: stays, service: api.Service{Expose: []string{"53/udp"}}, seconds: 1},
		"a check of NONE":  {line: stays, service: api.Service{Healthcheck: &api.Healthcheck{Test: []string{"NONE"}}}, seconds: 1},
		"an early exit":    {line: "echo last words >&2; sleep 0.5; exit 3", failure: []string{"exited with 3", "last words"}},
		"an exit with 0":   {line: "true", failure: []string{"exited with 0"}},
		"no port":          {line: stays, service: api.Service{Expose: []string{"1/tcp"}}, seconds: 90, failure: []string{"[1]", "last words"}},
		"unhealthy, with a port": {
			line: stays, service: api.Service{Healthcheck: check("echo refused; exit 2"), Expose: []string{echoPort}},
			seconds: 14, failure: []string{"HEALTHCHECK exited with 2", "refused", "last words"},
		},
		"a check that hangs": {
			line: stays, service: api.Service{Healthcheck: check("sleep 1000")},
			seconds: 14, failure: []string{"HEALTHCHECK took more than"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			Run(t, func(t *testing.T, r *Rig) {
				c.service.Cmd = []string{c.line}
				storeImage(r, catalog.Image{Service: c.service})
				began := time.Now()
				_, err := r.Creator.Spawn(r.Ctx, api.SpawnRequest{Image: "db", Start: true, BranchOptions: api.BranchOptions{Name: "box"}})
				if seconds := int(time.Since(began).Seconds()); seconds < c.seconds || seconds > c.seconds*11/10 {
					t.Errorf("the spawn took %d s, want %d", seconds, c.seconds)
				}
				if c.failure == nil {
					Must(t, err)
					return
				}
				WantCode(t, "the spawn", err, api.CodeServiceFailed)
				wantText(t, "the error", err.Error(), c.failure...)
				_, err = r.Branches.Get(r.Ctx, "box")
				WantCode(t, "the branch", err, api.CodeNotFound)
			})
		})
	}
}

func TestALogThatIsLongerThanTheAgentMakesItIsNotReadToItsEnd(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		line := "head -c 17M /dev/zero >" + guestproto.ServiceLog + "; echo last words; exit 3"
		storeImage(r, catalog.Image{Service: api.Service{Cmd: []string{line}}})
		_, err := r.Creator.Spawn(r.Ctx, api.SpawnRequest{Image: "db", Start: true})
		faulttest.WantRefusal(t, err, api.CodeServiceFailed, "exited with 3")
		Equal(t, "the error quotes the log", strings.Contains(err.Error(), "last words"), false)
	})
}

// networkedHost notes whether the last VM that booted had a network.
type networkedHost struct {
	watchedHost
	mu         sync.Mutex
	hadNetwork bool
}

func (h *networkedHost) Start(ctx context.Context, cfg machine.Config) (vmhost.VM, error) {
	if cfg.Boot != nil {
		h.mu.Lock()
		h.hadNetwork = cfg.Rules != nil
		h.mu.Unlock()
	}
	return h.watchedHost.Start(ctx, cfg)
}

func TestEverySpawnOfAStartedImageIsAForkWithItsServiceUp(t *testing.T) {
	host := &networkedHost{}
	Run(t, func(t *testing.T, r *Rig) {
		storeImage(r, catalog.Image{Service: database})
		spawnDB(r, api.SpawnRequest{})
		Equal(t, "a plain template has a network", host.hadNetwork, false)

		storeImage(r, catalog.Image{Service: database, Started: true})
		wantUp(r, "the first spawn", spawnDB(r, api.SpawnRequest{}), 1)
		Equal(t, "the service's start has a network", host.hadNetwork, true)
		boots := host.boots.Load()
		b := spawnDB(r, api.SpawnRequest{Start: true})
		wantUp(r, "a spawn with --start", b, 1)
		Equal(t, "boots for it", host.boots.Load()-boots, 0)
		wantUp(r, "a cold fork", coldFork(r, b).ID, 2)
		wantUp(r, "another shape", spawnDB(r, api.SpawnRequest{Shape: api.Shape{VCPU: 2, MemoryBytes: 1 << 30}}), 1)

		before := templateCount(r)
		storeImage(r, catalog.Image{Service: api.Service{Cmd: []string{"echo no data; exit 4"}}, Started: true})
		err := r.Images.Warm(r.Ctx, "db", api.Shape{})
		WantCode(t, "a service that fails", err, api.CodeServiceFailed)
		wantText(t, "the error", err.Error(), "exited with 4", "no data")
		Equal(t, "templates of the old service that were dropped", before-templateCount(r), 2)
		r = r.Restart()
		wantUp(r, "after a restart of the daemon", b, 1)
	}, func(cfg *engine.Config) {
		host.Host = cfg.Host
		cfg.Host = host
	})
}

func TestTheVariablesOfAStartReachTheServiceOfAStartedImage(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		storeImage(r, catalog.Image{Service: database, Env: []string{"PASSWORD=none"}, Started: true})
		startWith := func(password string) api.SpawnRequest {
			return api.SpawnRequest{Start: true, BranchOptions: api.BranchOptions{Env: map[string]string{"PASSWORD": password}}}
		}
		b := spawnDB(r, startWith("secret"))
		wantUp(r, "the spawn", b, 1)
		wantText(t, "its log", r.Sh(b, "cat "+guestproto.ServiceLog), "PASSWORD=secret")
		plain := spawnDB(r, api.SpawnRequest{})
		wantUp(r, "a later spawn", plain, 1)
		wantText(t, "its log", r.Sh(plain, "cat "+guestproto.ServiceLog), "PASSWORD=none")

		_, err := r.Creator.SpawnFrom(r.Ctx, b, startWith("secret"))
		Must(t, err)
		_, err = r.Creator.SpawnFrom(r.Ctx, b, startWith("other"))
		faulttest.WantRefusal(t, err, api.CodeInvalidRequest, "runs already")
	})
}

func TestAStartFailsIfTheServiceRunsButIsUnhealthy(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		storeImage(r, catalog.Image{Service: database})
		b := spawnDB(r, api.SpawnRequest{Start: true})
		r.Sh(b, "rm /dev/shm/up")
		_, err := r.Creator.SpawnFrom(r.Ctx, b, api.SpawnRequest{Start: true})
		WantCode(t, "the spawn", err, api.CodeServiceFailed)
	})
}

func TestAMachineWhoseServiceFailsAfterABootStaysUsable(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		storeImage(r, catalog.Image{Service: api.Service{
			Cmd:         []string{"sleep 1000000"},
			Healthcheck: &api.Healthcheck{Test: []string{"CMD", "test -e /etc/config"}},
		}})
		plain := spawnDB(r, api.SpawnRequest{})
		r.Sh(plain, "echo good >/etc/config")
		b, err := r.Creator.SpawnFrom(r.Ctx, plain, api.SpawnRequest{Start: true})
		Must(t, err)
		r.Sh(b.ID, "rm /etc/config")

		fork := coldFork(r, b.ID)
		head, err := r.Commits.Resolve(r.Ctx, fork.Head)
		Must(t, err)
		wantText(t, "the cold fork's message", head.Commit.Message, "the service of", "is not ready")
		_, _ = r.Do(b.ID, Line("reboot -f"))
		Equal(t, "a command after the reboot", r.Sh(b.ID, "echo alive"), "alive")
		wantText(t, "the branch's reason", r.Show(b.ID).Reason, "is not ready")
	})
}

func TestACrashDuringAStartLeavesNoBranch(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		storeImage(r, catalog.Image{Service: database})
		finished := spawnDB(r, api.SpawnRequest{Start: true})
		wait := Later(func() (api.Branch, error) {
			return r.Creator.Spawn(r.Ctx, api.SpawnRequest{Image: "db", Start: true, BranchOptions: api.BranchOptions{Name: "box"}})
		})
		time.Sleep(2 * time.Second)
		home := r.Survivor(1)
		_, err := wait()
		Must(t, err)
		r = Open(t, home)
		_, err = r.Branches.Get(r.Ctx, "box")
		WantCode(t, "the branch", err, api.CodeNotFound)
		wantUp(r, "an earlier branch", finished, 1)
	})
}
