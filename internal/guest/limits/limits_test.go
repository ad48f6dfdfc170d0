package limits

import (
	"os"
	"path/filepath"
	"testing"
)

func TestSysctlsFollowEachResizeUnlessTheUserSetThem(t *testing.T) {
	root := t.TempDir() + "/"
	set := func(name, value string) {
		if err := os.MkdirAll(filepath.Dir(root+name), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(root+name, []byte(value), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	r := record{bootMemory: 512 * mib, memory: 512 * mib, sysctls: map[string][]int64{}}
	for name, atBoot := range map[string]string{
		"kernel/threads-max":           "3615\n",
		"fs/file-max":                  "45768\n",
		"fs/inotify/max_user_watches":  "8192\n",
		"net/ipv4/tcp_mem":             "5379\t7173\t10758\n",
		"net/ipv4/tcp_rmem":            "4096\t131072\t3672896\n",
		"net/ipv4/tcp_max_syn_backlog": "512\n",
	} {
		set(name, atBoot)
		r.sysctls[name] = parseNumbers(atBoot)
	}
	set("fs/file-max", "1000")
	r.raiseSysctls(root, 2048*mib)
	set("fs/inotify/max_user_watches", "9000")
	parseRecord(r.String()).raiseSysctls(root, 4096*mib)

	for name, want := range map[string]string{
		"kernel/threads-max":          "32768",
		"fs/file-max":                 "1000",
		"fs/inotify/max_user_watches": "9000",
		// This stops at four times the memory of the boot.
		"net/ipv4/tcp_mem":  "24576 32768 49152",
		"net/ipv4/tcp_rmem": "4096 131072 6291456",
		// Nothing is lowered.
		"net/ipv4/tcp_max_syn_backlog": "512",
	} {
		if got := formatNumbers(readNumbers(root + name)); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestOnlyADefaultShareOfTheMemoryIsKept(t *testing.T) {
	for count, want := range map[int64]int64{59376: 500_000, 23751: 200_000, 11875: 100_000, 65536: 0, 1280: 0, 0: 0} {
		if got, isDefault := keepShare(count, 118753, 1_000_000); got != want || isDefault != (want != 0) {
			t.Errorf("%d pages: got %d, %t; want %d", count, got, isDefault, want)
		}
	}
}
