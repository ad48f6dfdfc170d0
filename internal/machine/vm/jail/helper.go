package jail

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"syscall"

	"github.com/landlock-lsm/go-landlock/landlock"
	"golang.org/x/sys/unix"
)

// helperName is argv[0] when this program runs as the helper.
const helperName = "ramet-jail"

// plan is what the helper is to build.
type plan struct {
	Walls    walls
	UID      int    // for ownUser
	Program  string // empty for a trial
	Args     []string
	Jailer   string
	Reads    []string
	Devices  []string
	KVM, Tap bool
	Locked   uint64 // the memory that it may lock; 0 for what it inherits
	Room     int64  // in the working folder; 0 for the kernel's default

	FilesDir, FilesNamespace int               // descriptors, or 0
	Memories                 map[string]string // the names in FilesDir, by those in the working folder
	Disk                     string
	MemoryOpensForWriting    bool
}

// The helper takes over before main, so that every program with this package in
// it can be one. That is also on the first thread, the one that Pdeathsig and
// tracing are set on. What it sets is that thread's alone, which exec then keeps.
func init() {
	if len(os.Args) != 2 || os.Args[0] != helperName {
		return
	}
	runtime.LockOSThread()
	ignoreShutdownSignals()
	blockShutdownSignals()
	fd, _ := strconv.Atoi(os.Args[1])
	if err := help(fd); err != nil {
		fmt.Fprint(os.Stderr, err)
		syscall.Exit(1)
	}
	syscall.Exit(0)
}

func help(controlFD int) error {
	syscall.CloseOnExec(controlFD)
	control := os.NewFile(uintptr(controlFD), "control")
	orders := json.NewDecoder(control)
	var p plan
	if err := orders.Decode(&p); err != nil {
		return err
	}
	syscall.Umask(0o022)
	// Out of memory, the host should end one machine, and not the daemon with all of them.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("800"), 0)
	if p.Locked > 0 {
		if err := unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: p.Locked, Max: p.Locked}); err != nil {
			return fmt.Errorf("allow it to lock its memory, which takes root: %w", err)
		}
	}
	var rights []byte
	if p.Tap {
		socket, err := p.makeTap()
		if err != nil {
			return fmt.Errorf("make a TAP: %w", err)
		}
		rights = unix.UnixRights(socket)
	}
	if err := p.build(); err != nil {
		return err
	}
	// A change of uid cleared Pdeathsig. If the parent died before this, no order comes.
	err := errors.Join(unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0), unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{}))
	if err == nil {
		err = unix.Sendmsg(controlFD, []byte{0}, rights, nil, 0)
	}
	if err == nil {
		err = orders.Decode(new(bool))
	}
	switch {
	case err != nil || p.Program == "":
		return err
	case p.Jailer != "":
		return p.superviseJailer()
	}
	return fmt.Errorf("run %s: %w", p.Program, syscall.Exec(p.Program, append([]string{p.Program}, p.Args...), nil))
}

// build leaves this thread in the VMM's working folder and, unless the jailer is
// to do that, with no way out.
func (p *plan) build() error {
	if p.Walls < landlockOnly {
		if err := p.makeRoot(); err != nil {
			return fmt.Errorf("make a root folder: %w", err)
		}
	}
	if err := p.addMachineFiles(); err != nil {
		return fmt.Errorf("add the machine's files: %w", err)
	}
	if p.Jailer != "" {
		return nil
	}
	if p.Walls < landlockOnly {
		if err := p.enterRoot(); err != nil {
			return fmt.Errorf("enter the root folder: %w", err)
		}
	}
	if err := p.dropPrivileges(); err != nil {
		return fmt.Errorf("drop privileges: %w", err)
	}
	if err := p.restrict(); err != nil {
		return fmt.Errorf("apply Landlock: %w", err)
	}
	return nil
}

func (p *plan) dropPrivileges() error {
	if p.Walls == ownUser {
		err := errors.Join(os.Chown(".", p.UID, p.UID), syscall.Setgroups(nil), syscall.Setgid(p.UID), syscall.Setuid(p.UID))
		if err != nil {
			return err
		}
	}
	return errors.Join(
		unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0),
		unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &new([2]unix.CapUserData)[0]),
	)
}

// restrict applies as much of Landlock as the kernel has.
func (p *plan) restrict() error {
	memory := landlock.ROFiles
	if p.MemoryOpensForWriting {
		memory = landlock.RWFiles
	}
	rules := []landlock.Rule{landlock.RWDirs("."), landlock.RWFiles(Disk).IgnoreIfMissing(), landlock.RWFiles(p.devices()...).WithIoctlDev()}
	for name := range p.Memories {
		rules = append(rules, memory(name).IgnoreIfMissing())
	}
	for _, path := range p.reads() {
		if isFolder(path) {
			rules = append(rules, landlock.RODirs(path))
		} else {
			rules = append(rules, landlock.ROFiles(path))
		}
	}
	ruleset, _, err := landlock.V9.BestEffort().NewRulesetFD(rules...)
	if err != nil || ruleset < 0 {
		return err
	}
	defer unix.Close(ruleset)
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(ruleset), 0, 0); errno != 0 {
		return errno
	}
	return nil
}

func (p *plan) devices() []string {
	paths := append([]string{"/dev/null", "/dev/urandom"}, p.Devices...)
	if p.KVM {
		paths = append(paths, "/dev/kvm")
	}
	if p.Tap {
		paths = append(paths, tunDevice)
	}
	return paths
}

// reads returns the paths that the VMM may read, of those that exist.
func (p *plan) reads() []string {
	paths := slices.Compact(slices.Sorted(slices.Values(append([]string{p.Program}, p.Reads...))))
	return slices.DeleteFunc(paths, func(path string) bool { return unix.Access(path, unix.F_OK) != nil })
}

func isFolder(path string) bool { return unix.Access(path+"/.", unix.F_OK) == nil }

// superviseJailer runs Firecracker's jailer as a child, and returns how that
// ended. It cannot take this process's place: its change of uid would clear
// Pdeathsig. When this process dies, all in its pid namespace do.
func (p *plan) superviseJailer() error {
	uid := strconv.Itoa(p.UID)
	args := []string{p.Jailer, "--id", jailID, "--exec-file", p.Program, "--uid", uid, "--gid", uid, "--chroot-base-dir", sharedMemory, "--"}
	child, err := os.StartProcess(p.Jailer, append(args, p.Args...), &os.ProcAttr{Files: []*os.File{os.Stdin, os.Stdout, os.Stderr}})
	if err != nil {
		return err
	}
	state, err := child.Wait()
	if err == nil && !state.Success() {
		err = fmt.Errorf("%s: %s", filepath.Base(p.Program), state)
	}
	return err
}
