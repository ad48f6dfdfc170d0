package contract

import (
	"context"
	"crypto/rand"
	"strings"
	"sync"
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// guest is a machine in a test. It is also the machine's log, and collects what each command
// prints.
type guest struct {
	*machine.Machine
	t *testing.T
	// base is the commit that the machine started from.
	base catalog.Machine

	mu sync.Mutex
	// printed holds each command's output, by the command's id. mu guards it.
	printed map[string]string
}

func (*guest) Reserve(context.Context) error { return nil }
func (*guest) Head() uint64                  { return 0 }

func (g *guest) Append(id string, _ api.Stream, data []byte) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.printed[id] += string(data)
}

func start(t *testing.T, from catalog.Machine, boot *vm.Boot, link guestlink.State) *guest {
	t.Helper()
	g := &guest{t: t, base: from, printed: map[string]string{}}
	var err error
	g.Machine, err = host.Start(t.Context(), machine.Config{
		Store: pages, From: from, Boot: boot, Link: link, Hostname: "test", Log: g, Ended: func() {},
	})
	check(t, err)
	t.Cleanup(g.Kill)
	check(t, g.Ready(t.Context()))
	return g
}

func fork(t *testing.T, from catalog.Machine) *guest {
	t.Helper()
	data, err := pages.ReadAll(from.Link)
	check(t, err)
	link, err := guestlink.ParseState(data)
	check(t, err)
	return start(t, from, nil, link)
}

// kernel returns what a guest boots with.
func kernel(t *testing.T) *vm.Boot {
	t.Helper()
	initramfs, err := img.Initramfs(config.Agent, driver.Modules...)
	check(t, err)
	return &vm.Boot{Kernel: img.Kernel, Initramfs: initramfs}
}

func boot(t *testing.T, shape api.Shape, disk store.Volume) *guest {
	t.Helper()
	return start(t, catalog.Machine{Shape: shape, Disk: disk}, kernel(t), guestlink.NewState())
}

var booted = map[api.Shape]catalog.Machine{}

// bootedOnce returns a commit of a guest that booted once for all tests.
func bootedOnce(t *testing.T, shape api.Shape) catalog.Machine {
	t.Helper()
	if _, ok := booted[shape]; !ok {
		g := boot(t, shape, rootFS)
		g.sh("sync")
		booted[shape] = g.commit()
		g.Kill()
	}
	return booted[shape]
}

func spawn(t *testing.T, shape api.Shape) *guest {
	t.Helper()
	return fork(t, bootedOnce(t, shape))
}

func (g *guest) commit() (made catalog.Machine) {
	g.t.Helper()
	check(g.t, g.Commit(machine.CommitOptions{}, func(c machine.Commit) error {
		made = c.Machine
		return nil
	}))
	return made
}

// begin starts a shell line with its input open, and returns its id.
func (g *guest) begin(line string) string {
	g.t.Helper()
	id := rand.Text()
	request := guestproto.Start{Line: line, Env: img.Config.Env, Stdin: true}
	check(g.t, g.Link.Start(g.t.Context(), guestlink.Command{ID: id}, request))
	return id
}

// wait returns what a command that must succeed printed, without the last newline.
func (g *guest) wait(id string) string {
	g.t.Helper()
	var end guestlink.Command
	ended := func(c *guestlink.Command) bool {
		end = *c
		return c.Ended()
	}
	if err := g.Link.Await(g.t.Context(), id, ended); err != nil {
		<-g.Done()
		g.t.Fatal(g.Err())
	}
	g.Link.Forget(id)
	g.mu.Lock()
	defer g.mu.Unlock()
	if end.Refusal != nil || *end.Outcome.ExitCode != 0 {
		g.t.Fatalf("the command failed: %v %+v\n%s", end.Refusal, end.Outcome, g.printed[id])
	}
	return strings.TrimSuffix(g.printed[id], "\n")
}

// sh runs a shell line that must succeed, and returns what it printed.
func (g *guest) sh(line string) string {
	g.t.Helper()
	return g.wait(g.begin(line))
}
