package enginetest

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/vmhost"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// Contract is a test suite for what the engine relies on in a vmhost.Host. The fake and the real
// drivers both pass it, so that a test on fake VMs says something about real VMs.
type Contract struct {
	Host  vmhost.Host
	Store *store.Store
	// Boot is how Host starts a guest from its disk alone.
	Boot *vm.Boot
	// Booted is a commit, in Store, of a guest that has booted and runs no command.
	Booted catalog.Machine
	// Env is the environment of every command.
	Env []string
	// Panic is a shell line that makes the guest's kernel panic.
	Panic string
}

// timeoutExitCode is the exit code of a command that ran out of time.
const timeoutExitCode = 124

// Run checks each clause in a subtest.
func (c Contract) Run(t *testing.T) {
	t.Run("a commit has memory, disk and commands", c.commit)
	t.Run("a failed commit loses nothing", c.failedCommit)
	t.Run("in a held copy only the agent runs", c.hold)
	t.Run("the host ends a command whose time is up", c.timeout)
	t.Run("a poweroff leaves the disk", c.powerOff)
	t.Run("a slot holds a file system of its own", c.slots)
	t.Run("each ending is named", c.endings)
}

func (c Contract) commit(t *testing.T) {
	source := c.load(t, c.Booted)
	source.sh("echo 1 > /disk; echo 1 > /dev/shm/memory")
	reader := source.begin(guestproto.Start{Line: "cat", Stdin: true})
	// Once a later command has run, the reader has surely started.
	source.sh("true")
	Must(t, source.Suspend())
	first := source.commit()
	Must(t, source.Resume())
	source.sh("echo 2 > /disk; echo 2 > /dev/shm/memory")
	var second machine.Commit
	Must(t, source.Copy(func(made machine.Commit) { second = made }))

	const look = "cat /disk; cat /dev/shm/memory"
	fork := c.load(t, first)
	Equal(t, "a fork of the commit", fork.sh(look), "1\n1")
	Equal(t, "a fork of the copy", c.load(t, second.Machine).sh(look), "2\n2")
	_, err := fork.Link().Write(t.Context(), reader, guestlink.Append, []byte("goes on\n"))
	Must(t, err)
	Must(t, fork.Link().CloseInput(t.Context(), reader))
	Equal(t, "the command in the fork", fork.output(fork.wait(reader)), "goes on")
}

func (c Contract) failedCommit(t *testing.T) {
	source := c.load(t, c.Booted)
	source.sh("echo kept > /dev/shm/memory")
	refusal := errors.New("refused")
	err := source.Commit(machine.CommitOptions{Last: true}, func(machine.Commit) error { return refusal })
	Equal(t, "the error", err, refusal)
	// The VM must run again, although the failed commit was to be its last.
	source.sh("true")
	Equal(t, "the next commit", c.load(t, source.commit()).sh("cat /dev/shm/memory"), "kept")
}

func (c Contract) hold(t *testing.T) {
	source := c.load(t, c.Booted)
	source.sh("echo before > /f")
	writer := source.begin(guestproto.Start{Line: "cat; echo after > /f", Stdin: true})
	source.sh("true")
	held := c.loadHeld(t, source.commit())
	Must(t, held.Link().CloseInput(t.Context(), writer))
	// Each read is a round trip to the guest, during which the writer would run if it were not held.
	for range 20 {
		var text strings.Builder
		Must(t, held.Link().Do(t.Context(), guestlink.Job{
			Request: guestproto.Request{Op: guestproto.OpRead, Path: "/f"},
			Receive: func(j *guestproto.Job) error { return j.ReceiveContent(&text) },
		}))
		Equal(t, "the file", text.String(), "before\n")
	}
}

func (c Contract) timeout(t *testing.T) {
	m := c.load(t, c.Booted)
	id := rand.Text()
	command := guestlink.Command{ID: id, Timeout: time.Second}
	Must(t, m.Link().Start(t.Context(), command, guestproto.Start{Line: "sleep 86400", Env: c.Env}))
	Equal(t, "its exit code", *m.wait(id).Outcome.ExitCode, timeoutExitCode)
}

func (c Contract) powerOff(t *testing.T) {
	m := c.load(t, c.Booted)
	m.begin(guestproto.Start{Line: "echo kept > /f; echo lost > /dev/shm/f; poweroff -f"})
	disk, err := m.TakeDisk()
	Must(t, err)
	defer disk.Release()
	Equal[error](t, "its ending", m.Err(), machine.ErrPoweredOff)
	next := c.boot(t, catalog.Machine{Shape: c.Booted.Shape, Disk: disk.Volume()})
	Equal(t, "the disk", next.sh("cat /f"), "kept")
	probe := next.wait(next.begin(guestproto.Start{Line: "test -e /dev/shm/f"}))
	Equal(t, "the test for a file in memory", *probe.Outcome.ExitCode, 1)
}

func (c Contract) endings(t *testing.T) {
	endAfter := func(line string) *testVM {
		m := c.load(t, c.Booted)
		m.begin(guestproto.Start{Line: line})
		<-m.Done()
		return m
	}
	Equal[error](t, "a reboot", endAfter("reboot -f").Err(), machine.ErrRebooted)

	crashed := endAfter(c.Panic)
	Equal(t, "a panic is the guest's fault", machine.Crashed(crashed.Err()), true)
	WantCode(t, "a commit after it", crashed.Commit(machine.CommitOptions{}, nil), api.CodeVMFailed)
	_, err := crashed.TakeDisk()
	Equal(t, "it leaves no disk", err, machine.ErrKilled)

	killed := c.load(t, c.Booted)
	killed.Kill()
	Equal(t, "a kill", killed.Err(), machine.ErrKilled)
}

// testVM is a VM under test. It is also the log to which that VM's link appends output.
type testVM struct {
	vmhost.VM
	t   *testing.T
	env []string

	// mu guards printed, which has each command's output by the command's id.
	mu      sync.Mutex
	printed map[string]string
}

// load starts a VM from a commit.
func (c Contract) load(t *testing.T, from catalog.Machine) *testVM {
	t.Helper()
	return c.start(t, machine.Config{From: from, Link: c.linkState(t, from)})
}

// loadHeld starts a VM from a commit, in which only the agent may run.
func (c Contract) loadHeld(t *testing.T, from catalog.Machine) *testVM {
	t.Helper()
	return c.start(t, machine.Config{From: from, Link: c.linkState(t, from), Hold: true})
}

// boot starts a VM from a machine's disk alone.
func (c Contract) boot(t *testing.T, from catalog.Machine) *testVM {
	t.Helper()
	return c.start(t, machine.Config{From: from, Boot: c.Boot, Link: guestlink.NewState()})
}

func (c Contract) linkState(t *testing.T, from catalog.Machine) guestlink.State {
	t.Helper()
	data, err := c.Store.ReadAll(from.Link)
	Must(t, err)
	link, err := guestlink.ParseState(data)
	Must(t, err)
	return link
}

// start returns once the guest has answered. The VM is killed at the end of the test.
func (c Contract) start(t *testing.T, cfg machine.Config) *testVM {
	t.Helper()
	m := &testVM{t: t, env: c.Env, printed: map[string]string{}}
	cfg.Store = c.Store
	cfg.Hostname = "contract"
	cfg.Log = m
	cfg.Ended = func() {}
	var err error
	m.VM, err = c.Host.Start(t.Context(), cfg)
	Must(t, err)
	t.Cleanup(m.Kill)
	Must(t, m.Ready(t.Context()))
	return m
}

func (*testVM) Reserve(context.Context) error { return nil }
func (*testVM) Head() uint64                  { return 0 }

func (m *testVM) Append(id string, _ api.Stream, data []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.printed[id] += string(data)
}

// begin starts a command, and does not wait for it.
func (m *testVM) begin(start guestproto.Start) (id string) {
	m.t.Helper()
	id = rand.Text()
	start.Env = m.env
	Must(m.t, m.Link().Start(m.t.Context(), guestlink.Command{ID: id, Stdin: start.Stdin}, start))
	return id
}

// wait returns a command once it has ended. It fails the test if the guest refused to start the command.
func (m *testVM) wait(id string) (ended guestlink.Command) {
	m.t.Helper()
	Must(m.t, m.Link().Await(m.t.Context(), id, func(c *guestlink.Command) bool {
		ended = *c
		return c.Ended()
	}))
	m.Link().Forget(id)
	if ended.Refusal != nil {
		m.t.Fatal(ended.Refusal)
	}
	return ended
}

// output returns what a command printed, without the last newline.
func (m *testVM) output(c guestlink.Command) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return strings.TrimSuffix(m.printed[c.ID], "\n")
}

// sh runs a shell line to its end, and returns its output.
func (m *testVM) sh(line string) string {
	m.t.Helper()
	return m.output(m.wait(m.begin(guestproto.Start{Line: line})))
}

func (m *testVM) commit() (made catalog.Machine) {
	m.t.Helper()
	Must(m.t, m.Commit(machine.CommitOptions{}, func(c machine.Commit) error {
		made = c.Machine
		return nil
	}))
	return made
}
