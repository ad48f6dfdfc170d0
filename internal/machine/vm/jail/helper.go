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

// plan tells the helper what jail to build. It is sent as JSON. A field without a comment is the
// same as in Spec.
type plan struct {
	Level level
	// LandlockABI is Jail.landlockABI.
	LandlockABI int
	// UID is the VMM's uid and gid at the level ownUser.
	UID     int
	Program string
	Args    []string
	Jailer  string
	// Reads includes the program's libraries.
	Reads        []string
	Devices      []string
	KVM          bool
	Tap          bool
	Listens      bool
	ThreadSignal syscall.Signal
	// LockedBytes is how much memory the VMM may lock. Zero keeps the limit that it inherits.
	LockedBytes uint64
	FolderBytes int64

	// FilesDir and FilesNamespace are the helper's descriptors for vm.Files.Dir and Namespace. Zero
	// means that there is none.
	FilesDir       int
	FilesNamespace int
	// Memories maps a name in the working folder to the memory file or folder in FilesDir that
	// appears there.
	Memories map[string]string
	// Disk is the name of the disk in FilesDir.
	Disk                  string
	MemoryOpensForWriting bool
}

// init runs the helper in place of main, so any program that imports this package can be the
// helper. It also runs on the first thread, which is the thread that Pdeathsig and tracing are set
// on. The restrictions that the helper sets apply to that thread alone, and exec then keeps them.
func init() {
	if len(os.Args) != 2 || os.Args[0] != helperName {
		return
	}
	runtime.LockOSThread()
	ignoreShutdownSignals()
	blockShutdownSignals()
	fd, _ := strconv.Atoi(os.Args[1])
	if err := runHelper(fd); err != nil {
		fmt.Fprint(os.Stderr, err)
		syscall.Exit(1)
	}
	syscall.Exit(0)
}

// runHelper is the helper's side of launch.directHelper. It reads a plan from the control socket,
// builds the jail, sends one byte to say so, and waits for the order to start. Then it becomes the
// VMM.
func runHelper(controlFD int) error {
	syscall.CloseOnExec(controlFD)
	control := os.NewFile(uintptr(controlFD), "control")
	orders := json.NewDecoder(control)
	var p plan
	if err := orders.Decode(&p); err != nil {
		return err
	}
	if err := p.configureProcess(); err != nil {
		return err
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
	// A change of uid has cleared Pdeathsig. If the parent died before it is set again, the order
	// to start never comes, and the helper exits.
	if err := unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0); err != nil {
		return err
	}
	if err := unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{}); err != nil {
		return err
	}
	if err := unix.Sendmsg(controlFD, []byte{0}, rights, nil, 0); err != nil {
		return err
	}
	if err := orders.Decode(new(bool)); err != nil {
		return err
	}
	return p.runProgram()
}

// configureProcess sets the umask, the OOM score and the limit on locked memory, which the VMM
// inherits.
func (p *plan) configureProcess() error {
	syscall.Umask(0o022)
	// A host that runs out of memory should kill one machine, and not the daemon with all of them.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("800"), 0)
	if p.LockedBytes == 0 {
		return nil
	}
	if err := unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: p.LockedBytes, Max: p.LockedBytes}); err != nil {
		return fmt.Errorf("allow it to lock its memory, which takes root: %w", err)
	}
	return nil
}

// runProgram replaces the helper with the VMM, or runs the VMM under Firecracker's jailer.
func (p *plan) runProgram() error {
	if p.Program == "" {
		return nil
	}
	if p.Jailer != "" {
		return p.superviseJailer()
	}
	// Exec returns only if it fails.
	err := syscall.Exec(p.Program, append([]string{p.Program}, p.Args...), nil)
	return fmt.Errorf("run %s: %w", p.Program, err)
}

// build makes the VMM's working folder, and confines this thread to it. If the plan has a jailer,
// build only fills the folder, and leaves the confinement to the jailer.
func (p *plan) build() error {
	if p.Level.hasNamespaces() {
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
	if p.Level.hasNamespaces() {
		if err := p.enterRoot(); err != nil {
			return fmt.Errorf("enter the root folder: %w", err)
		}
	}
	if err := p.dropPrivileges(); err != nil {
		return fmt.Errorf("drop privileges: %w", err)
	}
	if err := p.applyLandlock(); err != nil {
		return fmt.Errorf("apply Landlock: %w", err)
	}
	if err := p.syscallFilter().install(); err != nil {
		return fmt.Errorf("apply seccomp: %w", err)
	}
	return nil
}

func (p *plan) dropPrivileges() error {
	if p.Level == ownUser {
		err := errors.Join(
			os.Chown(".", p.UID, p.UID),
			syscall.Setgroups(nil),
			syscall.Setgid(p.UID),
			syscall.Setuid(p.UID),
		)
		if err != nil {
			return err
		}
	}
	var noCapabilities [2]unix.CapUserData
	return errors.Join(
		unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0),
		unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &noCapabilities[0]),
	)
}

// landlockVersions are the versions of Landlock that the jail knows, from 1 on.
var landlockVersions = []landlock.Config{
	landlock.V1, landlock.V2, landlock.V3, landlock.V4, landlock.V5, landlock.V6, landlock.V7, landlock.V8, landlock.V9,
}

// applyLandlock applies as much of Landlock as the plan's version has.
func (p *plan) applyLandlock() error {
	if p.LandlockABI == 0 {
		return nil
	}
	memory := landlock.ROFiles
	if p.MemoryOpensForWriting {
		memory = landlock.RWFiles
	}
	rules := []landlock.Rule{
		landlock.RWDirs("."),
		landlock.RWFiles(Disk).IgnoreIfMissing(),
		landlock.RWFiles(p.devices()...).WithIoctlDev(),
	}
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
	version := landlockVersions[min(p.LandlockABI, len(landlockVersions))-1]
	ruleset, _, err := version.BestEffort().NewRulesetFD(rules...)
	if err != nil || ruleset < 0 {
		return err
	}
	defer unix.Close(ruleset)
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(ruleset), 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// devices returns the device files that the VMM may use.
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

// reads returns the paths that the VMM may read. It leaves out those that do not exist.
func (p *plan) reads() []string {
	paths := slices.Compact(slices.Sorted(slices.Values(append([]string{p.Program}, p.Reads...))))
	return slices.DeleteFunc(paths, func(path string) bool { return unix.Access(path, unix.F_OK) != nil })
}

func isFolder(path string) bool { return unix.Access(path+"/.", unix.F_OK) == nil }

// superviseJailer runs Firecracker's jailer as a child, and returns an error unless it exits with
// 0. The jailer cannot replace the helper, because its change of uid would clear Pdeathsig. The
// helper is the first process of its pid namespace, so the VMM dies when the helper does.
func (p *plan) superviseJailer() error {
	uid := strconv.Itoa(p.UID)
	args := []string{
		p.Jailer, "--id", jailID, "--exec-file", p.Program,
		"--uid", uid, "--gid", uid, "--chroot-base-dir", sharedMemory, "--",
	}
	attr := &os.ProcAttr{Files: []*os.File{os.Stdin, os.Stdout, os.Stderr}}
	child, err := os.StartProcess(p.Jailer, append(args, p.Args...), attr)
	if err != nil {
		return err
	}
	state, err := child.Wait()
	if err == nil && !state.Success() {
		err = fmt.Errorf("%s: %s", filepath.Base(p.Program), state)
	}
	return err
}
