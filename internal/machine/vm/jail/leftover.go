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

// ownerPrefix starts the names that programs in this pid namespace make.
func ownerPrefix() string {
	var namespace unix.Stat_t
	_ = unix.Stat("/proc/self/ns/pid", &namespace) // without /proc, no jail starts
	return fmt.Sprintf("ramet-%d-", namespace.Ino)
}

// ownedName returns a new name for something that only a sweep would remove if
// this program were killed.
func ownedName() string { return fmt.Sprintf("%s%d-%s", ownerPrefix(), os.Getpid(), rand.Text()[:12]) }

// sweep removes what killed programs left in dir, as far as it may.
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
