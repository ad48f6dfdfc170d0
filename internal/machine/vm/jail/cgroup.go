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

// findCgroups looks for the nearest cgroup, at or above this program's own,
// under which VMMs can be given limits.
func (j *Jail) findCgroups(ctx context.Context) api.Check {
	dir, err := ownCgroup()
	for ; strings.HasPrefix(dir, cgroupMount); dir = filepath.Dir(dir) {
		j.cgroups = filepath.Join(dir, "ramet-vmms")
		if err = prepareParent(j.cgroups); err == nil {
			err = j.try(ctx)
		}
		if err == nil {
			sweep(j.cgroups, os.Remove)
			return api.Check{Name: "limits", Status: api.CheckOK, Detail: "each VMM's CPU and memory are limited, under " + j.cgroups}
		}
	}
	j.cgroups = ""
	return api.Check{
		Name: "limits", Status: api.CheckWarn, Detail: fmt.Sprintf("Nothing limits a VMM's CPU and memory but its guest's size (%v).", err),
		Hint: "On a host with cgroup v2, run the daemon as root, or with `systemd-run --user ramet serve`.",
	}
}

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

// prepareParent makes a cgroup whose children have both controllers. While it
// uses them, a service manager cannot turn them off above it.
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

// Limit sets those of the VMM's limits that are not 0, if the host has any. It
// gets half a CPU more, for its devices.
func (p *Process) Limit(vcpu int, memoryBytes int64) error {
	if p.cgroup == "" {
		return nil
	}
	return limit(p.cgroup, vcpu, memoryBytes)
}

func limit(dir string, vcpu int, memoryBytes int64) (err error) {
	const period = 100_000 // microseconds
	if vcpu > 0 {
		err = os.WriteFile(filepath.Join(dir, "cpu.max"), fmt.Appendf(nil, "%d %d", vcpu*period+period/2, period), 0)
	}
	if err == nil && memoryBytes > 0 {
		err = os.WriteFile(filepath.Join(dir, "memory.max"), strconv.AppendInt(nil, memoryBytes, 10), 0)
	}
	return err
}
