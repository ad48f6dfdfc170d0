package firecracker

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine/vm"
)

// The driver itself is tested on a real Firecracker, by e2e/contract in the lab.

func TestWhichCommitsLoad(t *testing.T) {
	here := api.Fingerprint{VMM: Name, Version: "1.17.0", Machine: "snapshot-v11.1.0", HostKernel: "6.12.5-cloud"}
	d := &Driver{info: vm.Info{Fingerprint: here}}
	for _, c := range []struct{ machine, kernel, refusal string }{
		{"snapshot-v11.1.2", "6.12.90+deb13", ""},
		{"snapshot-v11.0.0", "6.12-rc1", ""},
		{"snapshot-v11.2.0", "6.12.5", "machine type"},
		{"snapshot-v10.0.0", "6.12.5", "machine type"},
		{"snapshot-v11.1.0", "6.1.25", "host kernel"},
	} {
		fp := here
		fp.Machine, fp.HostKernel = c.machine, c.kernel
		if err := d.CanLoad(fp); (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestAZeroedPageIsDataAndAHoleIsNot(t *testing.T) {
	const size = 5 << 30
	diff, err := os.CreateTemp("/dev/shm", "ramet-test-")
	check(t, err)
	defer diff.Close()
	check(t, os.Remove(diff.Name()))
	check(t, diff.Truncate(size))
	want := []vm.Extent{{First: 0, Count: 1}, {First: 2, Count: 3}, {First: size/vm.PageSize - 1, Count: 1}}
	for _, e := range want {
		_, err := diff.WriteAt(make([]byte, e.Count*vm.PageSize), e.First*vm.PageSize)
		check(t, err)
	}
	if got, err := dataExtents(diff, size); !slices.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
	if _, err := dataExtents(diff, size+vm.PageSize); err == nil {
		t.Error("a diff that is shorter than the memory was taken")
	}
}

func TestAProgramThatIsNoFirecrackerIsRefused(t *testing.T) {
	for cause, program := range map[string]string{"no such file": filepath.Join(t.TempDir(), "absent"), "snapshot format": "echo"} {
		if _, err := New(t.Context(), program, nil); api.CodeOf(err) != api.CodeMissingTool || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v", cause, err)
		}
	}
}
