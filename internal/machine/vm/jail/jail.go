// Package jail runs a VMM so that it reaches only its own machine's files, stays within its share
// of the host, and cannot outlive this program.
//
// A jail is built from the inside. Jail.Start (start.go) runs this same program again as a helper,
// in new namespaces, and sends it a plan. The helper (helper.go) builds the root folder (root.go),
// drops its privileges, gives up most ways to reach other programs (syscalls.go), and then becomes
// the VMM by exec. docs/internals/confinement.md says which protections each kind of host gets.
package jail

import (
	"context"
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	landlock "github.com/landlock-lsm/go-landlock/landlock/syscall"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine/vm"
)

// These are the names of a machine's files in its VMM's working folder.
const (
	Memory = "memory"
	Disk   = "disk"
	// Late is a read-only folder, in which the memory files of a vm.Spare appear.
	Late = "late"
)

// Added returns the name in the working folder of the nth file of vm.Files.Added, counting from 1.
func Added(n int) string { return Memory + strconv.Itoa(n) }

// level says how strongly a VMM is confined. The levels go from the strongest to the weakest. Every
// level but unconfined also applies a seccomp filter, and Landlock if the kernel has it.
type level int

const (
	// ownUser gives the VMM namespaces, an empty root folder, and a uid of its own.
	ownUser level = iota
	// userNamespace gives the VMM namespaces and an empty root folder, under this program's uid.
	userNamespace
	// landlockOnly is for a host that allows no namespaces. It needs a kernel with Landlock.
	landlockOnly
	// unconfined runs the VMM as an ordinary program, without the helper.
	unconfined
)

// hasNamespaces reports whether a VMM gets its own namespaces and root folder at this level.
func (l level) hasNamespaces() bool { return l < landlockOnly }

// Jail starts VMMs as well confined as this host allows. It is safe for concurrent use.
type Jail struct {
	level level
	// landlockABI is the version of Landlock that the jail uses, or 0 for none.
	landlockABI int
	// cgroups is the parent of the VMMs' cgroups. It is empty if the host allows no limits.
	cgroups string
	checks  []api.Check
}

// confinesNoFiles reports whether a VMM could open all the files that this program can.
func (j *Jail) confinesNoFiles() bool { return j.level == landlockOnly && j.landlockABI == 0 }

var errNoConfinement = api.Errorf(api.CodeHostUnsupported,
	"this host offers neither namespaces nor Landlock, so a VMM could read and change all that the daemon can").
	WithHint("Run the daemon as root, allow user namespaces, or use Linux 5.13 or later with landlock in its lsm= list. " +
		"A container needs `--cap-add SYS_ADMIN`.")

// Unconfined starts VMMs as ordinary programs, for the benchmark's baseline.
var Unconfined = &Jail{level: unconfined}

// WithoutNamespaces returns the jail of a host that allows no namespaces, and whose kernel has at most
// the given version of Landlock. It shows on any host what holds on such a one.
func WithoutNamespaces(landlockABI int) *Jail {
	return &Jail{level: landlockOnly, landlockABI: min(landlockABI, hostLandlockABI())}
}

// hostLandlockABI returns the version of the kernel's Landlock, or 0 if it has none.
func hostLandlockABI() int {
	abi, _ := landlock.LandlockGetABIVersion()
	return max(abi, 0)
}

// Spec is a VMM to start.
type Spec struct {
	// Name is what error messages call the VMM.
	Name string
	// Program is a path that Resolve returned. If it is empty, the jail is built and nothing runs
	// in it.
	Program string
	Args    []string
	// Jailer is the path of Firecracker's jailer, if the jailer is to finish building the jail. It
	// needs Jail.OwnUser and a static Program, and it does not pass Inherit on.
	Jailer string
	// Reads are the host's files and folders that the VMM may read, besides its libraries.
	Reads []string
	// KVM lets the VMM use /dev/kvm.
	KVM bool
	// Devices are further device files of the host that the VMM may use.
	Devices []string
	// LocksMemory lets the VMM lock up to MemoryBytes. This takes root.
	LocksMemory bool
	// Listens lets the VMM make Unix sockets and listen on them. No VMM may connect to a socket.
	Listens bool
	// ThreadSignal is a signal that the VMM sends to its own threads with tkill, or 0 for none.
	ThreadSignal syscall.Signal
	// Tap gives the VMM the network device named Tap, whose other end is Process.Card.
	Tap bool

	// Files puts Disk, and either Memory or Late, in the working folder. If Files.Dir is nil, the
	// VMM gets no files.
	Files vm.Files
	// MemoryOpensForWriting is for a VMM that opens its memory files for writing, though it never
	// writes to them.
	MemoryOpensForWriting bool
	// Inherit become the VMM's descriptors, from 3 on.
	Inherit []*os.File

	// VCPU and MemoryBytes are the VMM's first limits, as for Process.Limit.
	VCPU        int
	MemoryBytes int64
	// FolderBytes limits the size of the working folder. Zero leaves the kernel's default.
	FolderBytes int64

	// Prepare, if it is not nil, fills the working folder before the VMM starts.
	Prepare func(*Folder) error
	// AtExec, if it is not nil, is called while the VMM is stopped before its first instruction, on
	// the thread that traces the VMM. It is not called if the host forbids tracing.
	AtExec func(pid int)
}

// New finds the strongest jail that works on this host.
func New(ctx context.Context) (*Jail, error) {
	sweep(sharedMemory, os.RemoveAll)
	j := &Jail{landlockABI: hostLandlockABI()}
	if os.Geteuid() != 0 {
		j.level = userNamespace
	}
	var strongerErr error
	for ; ; j.level++ {
		if j.confinesNoFiles() {
			return nil, api.Errorf(api.CodeHostUnsupported, "%s (%v)", errNoConfinement.Message, strongerErr).
				WithHint("%s", errNoConfinement.Hint)
		}
		err := j.try(ctx)
		if err == nil {
			break
		}
		strongerErr = err
		if j.level == landlockOnly || ctx.Err() != nil {
			return nil, api.Errorf(api.CodeHostUnsupported, "no VMM can be started: %v", err).
				WithHint("Mount /proc, and a tmpfs that all may write at %s.", sharedMemory)
		}
	}
	j.checks = []api.Check{j.describe(strongerErr), j.findCgroups(ctx)}
	return j, nil
}

// try builds a jail with no program in it, to see whether the host allows that.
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

// describe reports how well the jail confines a VMM. strongerErr is why the next stronger level
// failed, or nil if no stronger level was tried.
func (j *Jail) describe(strongerErr error) api.Check {
	check := api.Check{Name: "jail", Status: api.CheckWarn}
	switch j.level {
	case ownUser:
		check.Status = api.CheckOK
		check.Detail = "each VMM has its own namespaces, root folder and uid"
	case userNamespace:
		check.Detail = "Each VMM has its own namespaces and root folder, " +
			"but runs under the daemon's uid, and without Firecracker's jailer."
		check.Hint = "Run the daemon as root to give each a uid of its own."
		if strongerErr != nil {
			check.Hint = fmt.Sprintf("Give the daemon all of root's capabilities and uids (%v).", strongerErr)
		}
	default:
		check.Detail = fmt.Sprintf("VMMs have no namespaces (%v). Landlock keeps each to its own files, "+
			"and seccomp keeps it from the host's network and sockets, the daemon's included. "+
			"One that a guest took over could still see which files exist, and disturb this user's programs.", strongerErr)
		check.Hint = "Run the daemon as root, or allow user namespaces. " +
			"On Ubuntu: `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`."
	}
	return check
}

// Checks reports what confines a VMM on this host, and which protections are missing.
func (j *Jail) Checks() []api.Check { return j.checks }

// OwnUser reports whether each VMM gets a uid of its own, which takes root.
func (j *Jail) OwnUser() bool { return j.level == ownUser }

// Resolve returns a program's absolute path without symbolic links, which Spec.Program needs.
func Resolve(program string) (string, error) {
	program, err := filepath.Abs(program)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(program)
}

// Static reports whether a program is statically linked.
func Static(program string) bool {
	f, err := elf.Open(program)
	if err != nil {
		return false
	}
	defer f.Close()
	return !slices.ContainsFunc(f.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
}

// libraries returns the paths that a program may need for loading its libraries. Some may not
// exist.
func libraries(program string) []string {
	if program == "" || Static(program) {
		return nil
	}
	prefix := filepath.Dir(filepath.Dir(program))
	return []string{
		"/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", filepath.Join(prefix, "lib"), "/etc/ld.so.cache",
	}
}
