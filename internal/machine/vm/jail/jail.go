// Package jail runs a VMM so that it reaches only its own machine's files, stays
// within its share of the host, and cannot outlive this program.
//
// A jail is built from the inside, by this same program run again as a helper,
// which then becomes the VMM. docs/confinement.md says what each host gets.
package jail

import (
	"context"
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	landlock "github.com/landlock-lsm/go-landlock/landlock/syscall"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine/vm"
)

// The names of a machine's files in its VMM's working folder.
const (
	Memory = "memory"
	Disk   = "disk"
	Late   = "late" // a folder, which it may only read
)

// Added names the nth of vm.Files.Added, from 1.
func Added(n int) string { return Memory + strconv.Itoa(n) }

// walls is what keeps a VMM in. Every kind but the last has Landlock too, where
// the kernel does.
type walls int

const (
	ownUser       walls = iota // namespaces, an empty root, and a uid of its own
	userNamespace              // namespaces and an empty root, under this program's uid
	landlockOnly
	none
)

// Jail starts VMMs as well confined as this host allows. It is safe for concurrent use.
type Jail struct {
	walls   walls
	cgroups string // the parent of the VMMs' cgroups; empty if there is none
	checks  []api.Check
}

// Unconfined starts VMMs as ordinary programs, for the benchmark's baseline.
var Unconfined = &Jail{walls: none}

// Spec is a VMM to start.
type Spec struct {
	Name    string // for messages
	Program string // from Resolve
	Args    []string
	// Jailer is Firecracker's, if that is to build the last of the jail. It
	// needs OwnUser and a static Program, and passes on no Inherit.
	Jailer string
	// Reads are the host's files and folders that it may read, beside its libraries.
	Reads []string
	KVM   bool
	// Devices are more of the host's device files that it may use.
	Devices []string
	// LocksMemory lets it lock up to MemoryBytes, which takes root.
	LocksMemory bool
	// Tap gives it the device Tap, whose far side is Process.Card.
	Tap bool

	// Files, unless its Dir is nil, gives it Disk, and Memory or Late.
	Files vm.Files
	// MemoryOpensForWriting is for a VMM that insists, though it never writes.
	MemoryOpensForWriting bool
	Inherit               []*os.File // its descriptors, from 3 on
	// VCPU and MemoryBytes are as for Process.Limit. Room bounds its working
	// folder, unless it is 0.
	VCPU              int
	MemoryBytes, Room int64

	// Prepare may fill its working folder before it starts.
	Prepare func(*Folder) error
	// AtExec is called with it stopped before its first instruction, on the
	// thread that traces it, unless the host forbids tracing.
	AtExec func(pid int)
}

// New finds the strongest jail that works on this host.
func New(ctx context.Context) (*Jail, error) {
	sweep(sharedMemory, os.RemoveAll)
	j := &Jail{}
	if os.Geteuid() != 0 {
		j.walls = userNamespace
	}
	var lack error
	for ; ; j.walls++ {
		err := j.try(ctx)
		if err == nil {
			break
		}
		if lack = err; j.walls == landlockOnly || ctx.Err() != nil {
			return nil, api.Errorf(api.CodeHostUnsupported, "no VMM can be started: %v", err).
				WithHint("Mount /proc, and a tmpfs that all may write at %s.", sharedMemory)
		}
	}
	j.checks = []api.Check{j.describe(lack), j.findCgroups(ctx)}
	return j, nil
}

// try builds a jail with nothing in it.
func (j *Jail) try(ctx context.Context) error {
	_, err := j.Run(ctx, Spec{Name: "a trial jail"})
	return err
}

// Run runs a program that ends by itself, and returns the end of what it printed.
func (j *Jail) Run(ctx context.Context, spec Spec) (string, error) {
	p, err := j.Start(ctx, spec)
	if err != nil {
		return "", err
	}
	defer p.Kill()
	err = p.Wait(ctx)
	return p.Console(), err
}

// describe grades the walls. lack is why the next stronger ones failed.
func (j *Jail) describe(lack error) api.Check {
	check := api.Check{Name: "jail", Status: api.CheckWarn}
	abi, _ := landlock.LandlockGetABIVersion()
	switch {
	case j.walls == ownUser:
		check.Status, check.Detail = api.CheckOK, "each VMM has its own namespaces, root folder and uid"
	case j.walls == userNamespace:
		check.Detail = "Each VMM has its own namespaces and root folder, but runs under the daemon's uid, and without Firecracker's jailer."
		if check.Hint = "Run the daemon as root to give each a uid of its own."; lack != nil {
			check.Hint = fmt.Sprintf("Give the daemon all of root's capabilities and uids (%v).", lack)
		}
	case abi > 0:
		check.Detail = fmt.Sprintf("VMMs have no namespaces (%v). Landlock keeps each to its own files, but one that a guest took over could reach the host's network and sockets.", lack)
		check.Hint = "Run the daemon as root, or allow user namespaces. On Ubuntu: `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`."
	default:
		check.Detail = fmt.Sprintf("VMMs have neither namespaces (%v) nor Landlock. One that a guest took over could read all that the daemon can.", lack)
		check.Hint = "Run the daemon as root, allow user namespaces, or use a kernel with Landlock."
	}
	return check
}

// Checks says what confines a VMM here, and what is weaker.
func (j *Jail) Checks() []api.Check { return j.checks }

// OwnUser reports whether each VMM gets a uid of its own, which takes root.
func (j *Jail) OwnUser() bool { return j.walls == ownUser }

// Resolve returns a program's path as a Spec needs it.
func Resolve(program string) (string, error) {
	program, err := filepath.Abs(program)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(program)
}

// Static reports whether a program needs no other file to run.
func Static(program string) bool {
	f, err := elf.Open(program)
	if err != nil {
		return false
	}
	defer f.Close()
	return !slices.ContainsFunc(f.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
}

// libraries returns where a program's libraries may be. Some may not exist.
func libraries(program string) []string {
	if program == "" || Static(program) {
		return nil
	}
	prefix := filepath.Dir(filepath.Dir(program))
	return []string{"/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", filepath.Join(prefix, "lib"), "/etc/ld.so.cache"}
}
