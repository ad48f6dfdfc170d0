package e2e

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine/vm/jail"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// procField returns the word that follows name in a file of the folder proc.
func procField(t *testing.T, proc, file, name string) string {
	text, err := os.ReadFile(filepath.Join(proc, file))
	check(t, err)
	_, rest, _ := strings.Cut(string(text), name)
	return strings.Fields(rest)[0]
}

// openMemory returns the path under /proc of a VMM's open memory file.
func openMemory(t *testing.T, proc string) string {
	fds := must(filepath.Glob(proc + "/fd/*"))
	// The highest descriptor comes first, since a spare's lowest memory file is a placeholder.
	slices.SortFunc(fds, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(b, a)) })
	i := slices.IndexFunc(fds, func(fd string) bool {
		target, _ := os.Readlink(fd)
		return strings.HasPrefix(filepath.Base(target), "memory")
	})
	if i < 0 {
		t.Fatal("the VMM has no memory file open")
	}
	return fds[i]
}

func TestAVMMIsKeptFromOtherMachinesAndTheKey(t *testing.T) {
	h := newHost(t, withSpares)
	checks := map[string]api.Check{}
	for _, c := range asJSON[[]api.Check](h, "doctor") {
		checks[c.Name] = c
	}
	if !strings.Contains(checks["jail"].Detail, "its own namespaces") {
		t.Skip(checks["jail"].Detail)
	}
	b := h.ok("spawn")
	h.sh(b, ":")
	first := h.vmms()[0]
	h.awaitSpares(1)
	// The fork takes the spare, so one VMM was started ahead and one was not.
	h.ok("fork", b)
	second := slices.DeleteFunc(h.vmms(), func(pid int) bool { return pid == first })[0]
	h.checkJail(checks, vmmAt(first), vmmAt(second))
	h.checkJail(checks, vmmAt(second), vmmAt(first))
	equal(t, "it lives on", h.sh(b, "echo yes"), "yes")
}

func (h *host) checkJail(checks map[string]api.Check, vmm, other string) {
	t := h.T
	secrets := []string{filepath.Join(h.home, "master.key"), openMemory(t, other)}

	for _, kind := range []string{"mnt", "pid", "net", "ipc", "uts"} {
		seen := map[string]bool{}
		for _, proc := range []string{vmm, other, "/proc/self"} {
			id, err := os.Readlink(proc + "/ns/" + kind)
			check(t, err)
			seen[id] = true
		}
		equal(t, kind+" namespaces", len(seen), 3)
	}
	equal(t, "capabilities", procField(t, vmm, "status", "CapPrm:"), "0000000000000000")
	if _, weaker := checks["seccomp"]; !weaker {
		equal(t, "seccomp", procField(t, vmm, "status", "Seccomp:"), "2")
	}
	if checks["jail"].Status == api.CheckOK {
		uid := procField(t, vmm, "status", "Uid:")
		equal(t, "a uid of its own", uid != "0" && uid != procField(t, other, "status", "Uid:"), true)
	}
	if checks["limits"].Status == api.CheckOK {
		group := "/sys/fs/cgroup" + procField(t, vmm, "cgroup", "0::")
		equal(t, "CPU", procField(t, group, "cpu.max", ""), "150000")
		equal(t, "memory is limited", procField(t, group, "memory.max", "") != "max", true)
	}

	// No name in its root folder leads to them.
	own := must(os.Stat(openMemory(t, vmm)))
	found := false
	key := must(os.Stat(secrets[0]))
	othersMemory := must(os.Stat(secrets[1]))
	check(t, filepath.WalkDir(vmm+"/root/", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return fs.SkipDir
		}
		if name := entry.Name(); entry.IsDir() && (strings.HasPrefix(name, "lib") || name == "own" || name == "late") {
			// Skip the system's libraries, the VMM's own process, and a folder that cannot be listed.
			return fs.SkipDir
		}
		if info, err := entry.Info(); err == nil {
			equal(t, path+" is a secret", os.SameFile(info, key) || os.SameFile(info, othersMemory), false)
			found = found || os.SameFile(info, own) || entry.Name() == "memory"
		}
		return nil
	}))
	if _, err := os.Lstat(vmm + "/cwd/late"); err == nil {
		folder := vmm + "/cwd/late"
		// A link here leads to one of the VMM's own descriptors.
		if link, err := os.Readlink(folder); err == nil {
			folder = vmm + "/fd/" + filepath.Base(link)
		}
		late := func(proc string) string {
			return filepath.Join(folder, filepath.Base(must(os.Readlink(openMemory(t, proc)))))
		}
		_, err := os.Stat(late(other))
		equal(t, "another's memory is late", errors.Is(err, fs.ErrNotExist), true)
		found = os.SameFile(must(os.Stat(late(vmm))), own)
	}
	equal(t, "its own memory is there", found, true)

	// Firecracker opens whatever its API names, if it can. QEMU's driver has the like of this.
	if asJSON[api.Status](h, "status").Driver == "firecracker" {
		_, jailed := checks["jailer"]
		equal(t, "root uses the jailer", jailed, checks["jail"].Status == api.CheckOK)
		for _, path := range secrets {
			answer := swapDisk(t, vmm+"/root/api", path)
			equal(t, answer, strings.Contains(answer, "No such file or directory"), true)
		}
		equal(t, "its own disk opens", swapDisk(t, vmm+"/root/api", "disk"), "")
	}
}

func swapDisk(t *testing.T, socket, path string) (answer string) {
	transport := &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}}
	defer transport.CloseIdleConnections()
	body := strings.NewReader(fmt.Sprintf(`{"drive_id": "disk", "path_on_host": %q}`, path))
	req := must(http.NewRequestWithContext(t.Context(), http.MethodPatch, "http://vmm/drives/disk", body))
	resp, err := transport.RoundTrip(req)
	check(t, err)
	defer resp.Body.Close()
	return string(must(io.ReadAll(resp.Body)))
}

// In the jail of a host like Ubuntu 24.04, a VMM has the daemon's uid and sees its home. The tests' own
// program stands in for a VMM that its guest has taken over.
func TestAVMMWithoutNamespacesCannotBecomeTheOperator(t *testing.T) {
	const ubuntuLandlock = 4
	h := newFakeHost(t)
	h.ok("org", "create", "acme")
	spec := jail.Spec{
		Name:    "the stand-in",
		Program: must(jail.Resolve(must(os.Executable()))),
		Args:    []string{standInArgument, filepath.Join(h.home, ramet.SocketName)},
	}
	has(t, must(jail.Unconfined.Run(t.Context(), spec)), `"id":"acme"`)
	for _, spec.Listens = range []bool{false, true} {
		printed, err := jail.WithoutNamespaces(ubuntuLandlock).Run(t.Context(), spec)
		if api.CodeOf(err) == api.CodeHostUnsupported {
			t.Skip(err)
		}
		check(t, err)
		has(t, printed, "operation not permitted")
	}
}

// standInArgument, followed by the path of a daemon's socket, makes the tests' program run standInMain.
const standInArgument = "stand-in-vmm"

// standInMain makes a call that only the operator may, and prints the reply or the error.
func standInMain(socket string) {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: socket})
	if err == nil {
		_, err = io.WriteString(conn, "GET /v1/orgs HTTP/1.0\r\n\r\n")
	}
	if err == nil {
		_, err = io.Copy(os.Stdout, conn)
	}
	fmt.Println(err)
}
