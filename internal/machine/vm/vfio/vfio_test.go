package vfio

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine/vm"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fakeHost lays out a sysfs from lines of an address, a group, a driver, and "reset" or "bridge". A dash is none.
func fakeHost(t *testing.T, pool string, devices ...string) Pool {
	p, err := Parse(pool)
	must(t, err)
	p.Root = t.TempDir()
	write := func(path, text string) {
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		must(t, os.WriteFile(path, []byte(text), 0o600))
	}
	for _, line := range devices {
		f := strings.Fields(line)
		address, group, driver, kind := "0000:"+f[0], f[1], f[2], f[3]
		write(p.sysfsPath(address, "class"), map[bool]string{true: "0x060400\n", false: "0x030200\n"}[kind == "bridge"])
		if kind == "reset" {
			write(p.sysfsPath(address, "reset"), "")
		}
		if driver != "-" {
			must(t, os.Symlink("../../drivers/"+driver, p.sysfsPath(address, "driver")))
		}
		if group != "-" {
			folder := filepath.Join(p.Root, "groups", group)
			write(filepath.Join(folder, "devices", address), "")
			write(filepath.Join(p.Root, vm.GPU{Group: group}.Node()), "")
			must(t, os.Symlink(folder, p.sysfsPath(address, "iommu_group")))
		}
	}
	return p
}

func TestAddressesAreReadAsToolsPrintThem(t *testing.T) {
	p, err := Parse(" 01:00.0, 00000000:4B:00.1\r\n10000:e1:1f.7,")
	if got := fmt.Sprint(p.Addresses, err); got != "[0000:01:00.0 0000:4b:00.1 10000:e1:1f.7] <nil>" {
		t.Error(got)
	}
	for _, bad := range []string{"gpu0", "10de:2330", "01:00", "01:00.8", "../01:00.0"} {
		if _, err := Parse(bad); api.CodeOf(err) != api.CodeInvalidRequest || !strings.Contains(err.Error(), bad) {
			t.Errorf("%s: %v", bad, err)
		}
	}
}

func TestAGroupIsLentWholeAndOnceAndIsReset(t *testing.T) {
	p := fakeHost(t, "01:00.0 01:00.1 02:00.0",
		"00:01.0 7 pcieport bridge", "01:00.0 7 vfio-pci reset", "01:00.1 7 vfio-pci -",
		"01:00.2 7 vfio-pci reset", "02:00.0 8 vfio-pci reset")
	gpus, err := p.Usable()
	if got := fmt.Sprint(gpus, err); got != "[{7 [0000:01:00.0 0000:01:00.1 0000:01:00.2]} {8 [0000:02:00.0]}] <nil>" {
		t.Fatal(got)
	}
	must(t, p.Reset(gpus[0]))
	for address, want := range map[string]string{"0000:01:00.0": "1", "0000:01:00.2": "1", "0000:02:00.0": ""} {
		if got, err := os.ReadFile(p.sysfsPath(address, "reset")); string(got) != want || err != nil {
			t.Errorf("the reset of %s got %q, %v", address, got, err)
		}
	}
}

func TestAFlawIsNamedAndSparesTheOtherGPUs(t *testing.T) {
	for about, devices := range map[string][]string{
		"has no PCI device":      nil,
		"behind no IOMMU":        {"01:00.0 - vfio-pci reset"},
		"bound to nvidia":        {"01:00.0 7 nvidia reset"},
		"bound to no driver":     {"01:00.0 7 - reset"},
		"bound to snd_hda_intel": {"01:00.0 7 vfio-pci reset", "01:00.1 7 snd_hda_intel -"},
		"cannot be reset":        {"01:00.0 7 vfio-pci -", "03:00.0 7 vfio-pci reset"},
	} {
		p := fakeHost(t, "01:00.0,02:00.0", append(devices, "02:00.0 8 vfio-pci reset")...)
		if gpus, err := p.Usable(); len(gpus) != 1 || gpus[0].Group != "8" || !strings.Contains(fmt.Sprint(err), about) {
			t.Errorf("%s: got %v, %v", about, gpus, err)
		}
		checks := p.Checks()
		bad, good := checks[0], checks[1]
		if bad.Status != api.CheckFail || !strings.Contains(bad.Detail, about) || bad.Hint == "" || good.Status != api.CheckOK {
			t.Errorf("%s: got %+v", about, checks)
		}
	}
}
