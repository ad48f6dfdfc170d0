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

// Contract is what the engine relies on in a Host. The fake and the real drivers both pass it,
// so what a test shows on the fake holds on real VMs.
type Contract struct {
	Host   vmhost.Host
	Store  *store.Store
	Boot   *vm.Boot        // starts a guest from its disk
	Booted catalog.Machine // a commit of a guest that runs no command
	Env    []string        // for commands
	Panic  string          // a line that has the guest's kernel panic
}

// Run checks each clause in a subtest.
func (c Contract) Run(t *testing.T) {
	t.Run("a commit has memory, disk and commands", c.commit)
	t.Run("a failed commit loses nothing", c.failedCommit)
	t.Run("in a held copy only the agent runs", c.hold)
	t.Run("the host ends a command whose time is up", c.timeout)
	t.Run("a poweroff leaves the disk", c.powerOff)
	t.Run("each ending is named", c.endings)
}

func (c Contract) commit(t *testing.T) {
	source := c.load(t, c.Booted, false)
	source.sh("echo 1 > /disk; echo 1 > /dev/shm/memory")
	reader := source.begin(guestproto.Start{Line: "cat", Stdin: true})
	source.sh("true") // so the reader has started
	Must(t, source.Suspend())
	first := source.commit()
	Must(t, source.Resume())
	source.sh("echo 2 > /disk; echo 2 > /dev/shm/memory")
	var second machine.Commit
	Must(t, source.Copy(func(made machine.Commit) { second = made }))

	const look = "cat /disk; cat /dev/shm/memory"
	fork := c.load(t, first, false)
	Equal(t, "a fork of the commit", fork.sh(look), "1\n1")
	Equal(t, "a fork of the copy", c.load(t, second.Machine, false).sh(look), "2\n2")
	_, err := fork.Link().Write(t.Context(), reader, guestlink.Append, []byte("goes on\n"))
	Must(t, err)
	Must(t, fork.Link().CloseInput(t.Context(), reader))
	Equal(t, "the command in the fork", fork.output(fork.wait(reader)), "goes on")
}

func (c Contract) failedCommit(t *testing.T) {
	source := c.load(t, c.Booted, false)
	source.sh("echo kept > /dev/shm/memory")
	refusal := errors.New("refused")
	err := source.Commit(machine.CommitOptions{Last: true}, func(machine.Commit) error { return refusal })
	Equal(t, "the error", err, refusal)
	source.sh("true") // it runs again, though the commit was to be its last
	Equal(t, "the next commit", c.load(t, source.commit(), false).sh("cat /dev/shm/memory"), "kept")
}

func (c Contract) hold(t *testing.T) {
	source := c.load(t, c.Booted, false)
	source.sh("echo before > /f")
	writer := source.begin(guestproto.Start{Line: "cat; echo after > /f", Stdin: true})
	source.sh("true")
	held := c.load(t, source.commit(), true)
	Must(t, held.Link().CloseInput(t.Context(), writer))
	for range 20 { // each is a round trip, in which the writer would get to run
		var text strings.Builder
		Must(t, held.Link().Do(t.Context(), guestlink.Job{
			Request: guestproto.Request{Op: guestproto.OpRead, Path: "/f"},
			Receive: func(j *guestproto.Job) error { return j.ReceiveContent(&text) },
		}))
		Equal(t, "the file", text.String(), "before\n")
	}
}

func (c Contract) timeout(t *testing.T) {
	m := c.load(t, c.Booted, false)
	id := rand.Text()
	Must(t, m.Link().Start(t.Context(), guestlink.Command{ID: id, Timeout: time.Second}, guestproto.Start{Line: "sleep 86400", Env: c.Env}))
	Equal(t, "its exit code", *m.wait(id).Outcome.ExitCode, 124)
}

func (c Contract) powerOff(t *testing.T) {
	m := c.load(t, c.Booted, false)
	m.begin(guestproto.Start{Line: "echo kept > /f; echo lost > /dev/shm/f; poweroff -f"})
	disk, err := m.TakeDisk()
	Must(t, err)
	defer disk.Release()
	Equal[error](t, "its ending", m.Err(), machine.ErrPoweredOff)
	next := c.start(t, machine.Config{From: catalog.Machine{Shape: c.Booted.Shape, Disk: disk.Volume()}, Boot: c.Boot, Link: guestlink.NewState()})
	Equal(t, "the disk", next.sh("cat /f"), "kept")
	Equal(t, "the test for a file in memory", *next.wait(next.begin(guestproto.Start{Line: "test -e /dev/shm/f"})).Outcome.ExitCode, 1)
}

func (c Contract) endings(t *testing.T) {
	endAfter := func(line string) *subject {
		m := c.load(t, c.Booted, false)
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

	killed := c.load(t, c.Booted, false)
	killed.Kill()
	Equal(t, "a kill", killed.Err(), machine.ErrKilled)
}

// subject is a VM under test, and the log of its output.
type subject struct {
	vmhost.VM
	t   *testing.T
	env []string

	mu      sync.Mutex
	printed map[string]string // by command
}

func (c Contract) load(t *testing.T, from catalog.Machine, hold bool) *subject {
	t.Helper()
	data, err := c.Store.ReadAll(from.Link)
	Must(t, err)
	link, err := guestlink.ParseState(data)
	Must(t, err)
	return c.start(t, machine.Config{From: from, Link: link, Hold: hold})
}

func (c Contract) start(t *testing.T, cfg machine.Config) *subject {
	t.Helper()
	m := &subject{t: t, env: c.Env, printed: map[string]string{}}
	cfg.Store, cfg.Hostname, cfg.Log, cfg.Ended = c.Store, "contract", m, func() {}
	var err error
	m.VM, err = c.Host.Start(t.Context(), cfg)
	Must(t, err)
	t.Cleanup(m.Kill)
	Must(t, m.Ready(t.Context()))
	return m
}

func (*subject) Reserve(context.Context) error { return nil }
func (*subject) Head() uint64                  { return 0 }

func (m *subject) Append(id string, _ api.Stream, data []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.printed[id] += string(data)
}

func (m *subject) begin(start guestproto.Start) (id string) {
	m.t.Helper()
	id, start.Env = rand.Text(), m.env
	Must(m.t, m.Link().Start(m.t.Context(), guestlink.Command{ID: id, Stdin: start.Stdin}, start))
	return id
}

func (m *subject) wait(id string) (ended guestlink.Command) {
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
func (m *subject) output(c guestlink.Command) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return strings.TrimSuffix(m.printed[c.ID], "\n")
}

func (m *subject) sh(line string) string {
	m.t.Helper()
	return m.output(m.wait(m.begin(guestproto.Start{Line: line})))
}

func (m *subject) commit() (made catalog.Machine) {
	m.t.Helper()
	Must(m.t, m.Commit(machine.CommitOptions{}, func(c machine.Commit) error {
		made = c.Machine
		return nil
	}))
	return made
}
