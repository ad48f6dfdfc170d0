package jail

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ramet-vm/ramet/internal/machine/vm"
)

// The test program stands in for a VMM when its first argument is "inmate".
func TestMain(m *testing.M) {
	if len(os.Args) < 3 || os.Args[1] != "inmate" {
		os.Exit(m.Run())
	}
	for _, order := range os.Args[2:] {
		verb, object, _ := strings.Cut(order, " ")
		fmt.Println(carryOut(verb, object))
	}
}

func carryOut(verb, object string) any {
	switch verb {
	case "read":
		if data, err := os.ReadFile(object); err == nil {
			return string(data)
		}
		return "refused"
	case "write":
		return os.WriteFile(object, []byte("written"), 0o600) == nil
	case "dial":
		_, err := net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(must(net.ResolveTCPAddr("tcp", object)).AddrPort()))
		return err == nil
	case "signal":
		return syscall.Kill(must(strconv.Atoi(object)), 0) == nil
	case "try":
		name, target, _ := strings.Cut(object, " ")
		return outcome(attempts[name](target))
	case "link":
		return os.Symlink(object, "link") == nil && syscall.Mkfifo("pipe", 0o666) == nil
	case "fill":
		runtime.KeepAlive(strings.Repeat("x", must(strconv.Atoi(object))))
	case "wait":
		time.Sleep(time.Hour)
	}
	return object
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// inmate returns a spec that runs the test program in place of a VMM. The program carries out each
// order, and prints the result on a line.
func inmate(orders ...string) Spec {
	return Spec{Name: "the inmate", Program: must(Resolve(must(os.Executable()))), Args: append([]string{"inmate"}, orders...)}
}

// startWaiting returns once the inmate has carried out its orders.
func startWaiting(t *testing.T, j *Jail, spec Spec) *Process {
	spec.Args = append(spec.Args, "say waiting", "wait")
	p := must(j.Start(t.Context(), spec))
	t.Cleanup(p.Kill)
	for !strings.Contains(p.Console(), "waiting") {
		if err := p.Err(); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Millisecond)
	}
	return p
}

func eachJail(t *testing.T, test func(*testing.T, *Jail)) {
	for name, w := range map[string]level{"own user": ownUser, "user namespace": userNamespace, "Landlock only": landlockOnly} {
		t.Run(name, func(t *testing.T) {
			j := &Jail{level: w, landlockABI: hostLandlockABI()}
			if err := j.try(t.Context()); err != nil {
				t.Skip("this host cannot build it:", err)
			}
			test(t, j)
		})
	}
}

func TestAnInmateOpensOnlyItsOwnFiles(t *testing.T) {
	eachJail(t, func(t *testing.T, j *Jail) {
		// Their modes keep nobody out, so only the jail can.
		dir := must(os.MkdirTemp("", "ramet-jail-"))
		t.Cleanup(func() { _ = os.RemoveAll(dir) })
		for _, name := range []string{"memory-a", "disk-a", "memory-b", "disk-b", "master.key"} {
			path := filepath.Join(dir, name)
			must(0, errors.Join(os.WriteFile(path, []byte(name), 0o600), os.Chmod(path, 0o666), os.Chmod(dir, 0o777)))
		}
		files := must(os.Open(dir))
		defer files.Close()
		other := inmate("write diff")
		other.Files = vm.Files{Dir: files, Memory: "memory-b", Disk: "disk-b"}
		pid := startWaiting(t, j, other).Pid()

		spec, want := inmate("read memory", "write disk", "write memory"), "memory-a\ntrue\nfalse\n"
		for _, path := range []string{
			dir + "/memory-b", dir + "/master.key", "memory/../memory-b", "../../../.." + dir + "/master.key",
			fmt.Sprintf("/proc/%d/cwd/diff", pid), fmt.Sprintf("/proc/%d/root%s/master.key", os.Getpid(), dir),
			fmt.Sprintf("/proc/%d/fd/%d/memory-b", os.Getpid(), files.Fd()), "/etc/passwd",
		} {
			spec.Args = append(spec.Args, "read "+path)
			want += "refused\n"
		}
		// The folder's descriptor must not be left open.
		for fd := range 10 {
			spec.Args = append(spec.Args, fmt.Sprintf("read /%s/self/fd/%d/memory-b", ownProc, fd))
			want += "refused\n"
		}
		if j.landlockABI == 0 {
			want = strings.Replace(want, "false", "true", 1)
		}
		spec.Files = vm.Files{Dir: files, Memory: "memory-a", Disk: "disk-a"}
		if got, err := j.Run(t.Context(), spec); got != want || err != nil {
			t.Errorf("got %q, %v\nwant %q", got, err, want)
		}
		if disk := string(must(os.ReadFile(dir + "/disk-a"))); disk != "written" {
			t.Errorf("its disk holds %q", disk)
		}
	})
}

func TestEveryJailHidesTheHostsNetworkAndProcesses(t *testing.T) {
	server := must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	defer server.Close()
	spec := inmate("dial "+server.Addr().String(), "signal "+strconv.Itoa(os.Getpid()))
	if got, err := Unconfined.Run(t.Context(), spec); got != "true\ntrue\n" || err != nil {
		t.Fatalf("without a jail: %q, %v", got, err)
	}
	eachJail(t, func(t *testing.T, j *Jail) {
		if got, err := j.Run(t.Context(), spec); got != "false\nfalse\n" || err != nil {
			t.Errorf("got %q, %v", got, err)
		}
	})
}

func TestTheFolderFollowsNothingThatTheInmateLeft(t *testing.T) {
	eachJail(t, func(t *testing.T, j *Jail) {
		socket := filepath.Join(t.TempDir(), "s")
		server := must(net.ListenUnix("unix", &net.UnixAddr{Name: socket}))
		defer server.Close()
		p := startWaiting(t, j, inmate("link "+socket, "write file"))
		if _, err := p.Folder.Dial(t.Context(), "link"); !errors.Is(err, syscall.ELOOP) {
			t.Errorf("dialing a link: %v", err)
		}
		if _, err := p.Folder.Take("pipe"); err == nil || !strings.Contains(err.Error(), "not a plain file") {
			t.Errorf("reading a pipe: %v", err)
		}
		if data, err := p.Folder.Take("file"); string(data) != "written" || err != nil {
			t.Errorf("reading a file: %q, %v", data, err)
		}
		p.Kill()
		if left := must(filepath.Glob(fmt.Sprintf("%s/%s%d-*", sharedMemory, ownerPrefix(), os.Getpid()))); left != nil {
			t.Errorf("left behind: %v", left)
		}
	})
}

func TestASignalDoesNotRunAProcessOnPastItsStep(t *testing.T) {
	spec, moved := inmate("say ran"), uint64(0)
	spec.AtExec = func(pid int) {
		var before, after syscall.PtraceRegs
		must(0, syscall.PtraceGetRegs(pid, &before))
		must(0, syscall.Kill(pid, syscall.SIGURG))
		must(0, Step(pid))
		must(0, syscall.PtraceGetRegs(pid, &after))
		moved = after.Rip - before.Rip
	}
	if got, err := must(New(t.Context())).Run(t.Context(), spec); got != "ran\n" || err != nil || moved == 0 {
		t.Errorf("got %q, %v, after a step of %d bytes", got, err, moved)
	}
}

func TestAGuestThatHaltsEndsItsVMM(t *testing.T) {
	if _, err := must(New(t.Context())).Run(t.Context(), inmate("say [ 1.5] reboot: System halted", "wait")); err != nil {
		t.Error(err)
	}
}

func TestLimits(t *testing.T) {
	j := must(New(t.Context()))
	if j.cgroups == "" {
		t.Skip(j.checks[1].Detail)
	}
	spec := inmate("fill 1000000")
	spec.VCPU, spec.MemoryBytes = 2, 64<<20
	p := startWaiting(t, j, spec)
	if quota := string(must(os.ReadFile(p.cgroup + "/cpu.max"))); quota != "250000 100000\n" {
		t.Errorf("cpu.max is %q", quota)
	}
	p.Kill()
	if _, err := os.Stat(p.cgroup); err == nil {
		t.Error("the cgroup was left behind")
	}
	if swaps := must(os.ReadFile("/proc/swaps")); strings.Count(string(swaps), "\n") > 1 {
		t.Skip("the host would swap what is over the limit")
	}
	spec.Args = inmate("fill 200000000").Args
	if _, err := j.Run(t.Context(), spec); err == nil || !strings.Contains(err.Error(), "lack of memory") {
		t.Errorf("over the limit: %v", err)
	}
}

func TestASweepRemovesOnlyWhatDeadProgramsLeft(t *testing.T) {
	dir := t.TempDir()
	const noPid = 1 << 30
	kept := map[string]bool{
		ownedName(): true,
		fmt.Sprintf("%s%d-x", ownerPrefix(), noPid): false,
		fmt.Sprintf("ramet-1-%d-x", noPid):          true,
	}
	for name := range kept {
		must(0, os.Mkdir(filepath.Join(dir, name), 0o700))
	}
	sweep(dir, os.Remove)
	for name, want := range kept {
		if _, err := os.Stat(filepath.Join(dir, name)); (err == nil) != want {
			t.Errorf("%s: %v", name, err)
		}
	}
}
