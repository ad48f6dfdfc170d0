package jail

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// ownerPrefix returns how every ownedName in this pid namespace starts. A pid means nothing in
// another namespace, so a sweep must leave other namespaces' names alone.
func ownerPrefix() string {
	var namespace unix.Stat_t
	// Stat fails only without /proc, and then no jail starts anyway.
	_ = unix.Stat("/proc/self/ns/pid", &namespace)
	return fmt.Sprintf("ramet-%d-", namespace.Ino)
}

// ownedName returns a new name for a folder or a cgroup. The name holds this program's pid, so that
// sweep can remove what is left if this program is killed.
func ownedName() string { return fmt.Sprintf("%s%d-%s", ownerPrefix(), os.Getpid(), rand.Text()[:12]) }

// sweep calls remove for each entry of dir whose name came from ownedName in a program that has
// ended. It ignores failures.
func sweep(dir string, remove func(path string) error) {
	entries, _ := os.ReadDir(dir)
	prefix := ownerPrefix()
	for _, entry := range entries {
		rest, ours := strings.CutPrefix(entry.Name(), prefix)
		owner, _, _ := strings.Cut(rest, "-")
		if pid, _ := strconv.Atoi(owner); ours && pid > 0 && errors.Is(unix.Kill(pid, 0), unix.ESRCH) {
			_ = remove(filepath.Join(dir, entry.Name()))
		}
	}
}
