package jail

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/api"
)

const cgroupMount = "/sys/fs/cgroup"

// findCgroups sets j.cgroups to a folder in the nearest cgroup, at or above this program's own,
// under which VMMs can be given limits. It reports the outcome as a check.
func (j *Jail) findCgroups(ctx context.Context) api.Check {
	dir, err := ownCgroup()
	for ; strings.HasPrefix(dir, cgroupMount); dir = filepath.Dir(dir) {
		j.cgroups = filepath.Join(dir, "ramet-vmms")
		if err = prepareParent(j.cgroups); err == nil {
			err = j.try(ctx)
		}
		if err == nil {
			sweep(j.cgroups, os.Remove)
			detail := "each VMM's CPU and memory are limited, under " + j.cgroups
			return api.Check{Name: "limits", Status: api.CheckOK, Detail: detail}
		}
	}
	j.cgroups = ""
	return api.Check{
		Name:   "limits",
		Status: api.CheckWarn,
		Detail: fmt.Sprintf("Nothing limits a VMM's CPU and memory but its guest's size (%v).", err),
		Hint:   "On a host with cgroup v2, run the daemon as root, or with `systemd-run --user ramet serve`.",
	}
}

// ownCgroup returns the folder of this program's cgroup, in the version 2 hierarchy.
func ownCgroup() (string, error) {
	var mount unix.Statfs_t
	if unix.Statfs(cgroupMount, &mount) != nil || mount.Type != unix.CGROUP2_SUPER_MAGIC {
		return "", errors.New(cgroupMount + " is not cgroup v2")
	}
	self, err := procfs.Self()
	if err != nil {
		return "", err
	}
	groups, err := self.Cgroups()
	if i := slices.IndexFunc(groups, func(g procfs.Cgroup) bool { return g.HierarchyID == 0 }); i >= 0 {
		return filepath.Join(cgroupMount, groups[i].Path), nil
	}
	return "", errors.Join(errors.New("this program is in no cgroup"), err)
}

// prepareParent makes a cgroup whose children have the CPU and memory controllers. While this
// cgroup uses the controllers, a service manager cannot turn them off above it.
func prepareParent(dir string) error {
	enable := func(dir string) error {
		return os.WriteFile(filepath.Join(dir, "cgroup.subtree_control"), []byte("+cpu +memory"), 0)
	}
	if err := enable(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return enable(dir)
}

// makeCgroup makes the cgroup dir with spec's limits, and opens it.
func makeCgroup(dir string, spec Spec) (*os.File, error) {
	err := os.Mkdir(dir, 0o755)
	if err == nil {
		err = limit(dir, spec.VCPU, spec.MemoryBytes)
	}
	if err != nil {
		return nil, fmt.Errorf("make a cgroup: %w", err)
	}
	return os.Open(dir)
}

// Limit sets the VMM's limits on CPU and memory. A zero leaves that limit as it is. The VMM gets
// half a CPU more than vcpu, to emulate its devices. On a host without cgroups, Limit does nothing.
func (p *Process) Limit(vcpu int, memoryBytes int64) error {
	if p.cgroup == "" {
		return nil
	}
	return limit(p.cgroup, vcpu, memoryBytes)
}

// cpuPeriod is the time over which a cgroup's CPU quota is counted, in microseconds.
const cpuPeriod = 100_000

func limit(dir string, vcpu int, memoryBytes int64) error {
	if vcpu > 0 {
		quota := vcpu*cpuPeriod + cpuPeriod/2
		if err := os.WriteFile(filepath.Join(dir, "cpu.max"), fmt.Appendf(nil, "%d %d", quota, cpuPeriod), 0); err != nil {
			return err
		}
	}
	if memoryBytes > 0 {
		return os.WriteFile(filepath.Join(dir, "memory.max"), strconv.AppendInt(nil, memoryBytes, 10), 0)
	}
	return nil
}
