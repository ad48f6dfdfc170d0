package e2e

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
)

var card = flag.String("card", "",
	"the lab's stand-in for a GPU, as a PCI address without a function. Its drive is overwritten.")

// The drive reads and writes the guest's memory by itself, and then interrupts it.
const (
	awaitDrive = "until [ -b /dev/nvme0n1 ]; do sleep 1; done; "
	writeDrive = awaitDrive + "echo %s | dd of=/dev/nvme0n1 bs=4096 conv=sync oflag=direct status=none; "
	readDrive  = awaitDrive + "dd if=/dev/nvme0n1 bs=4096 count=1 iflag=direct status=none | head -n1; "
)

func newGPUHost(t *testing.T) *host {
	if *card == "" {
		t.Skip("it needs the lab's IOMMU and card")
	}
	return newFastHost(t, "RAMET_GPUS="+*card+".0")
}

func cardFile(function int, name string) string {
	return fmt.Sprintf("/sys/bus/pci/devices/%s.%d/%s", *card, function, name)
}

func (h *host) writeCard(function int, name, text string) {
	h.Helper()
	check(h, os.WriteFile(cardFile(function, name), []byte(text), 0))
}

func TestAHostWithoutAUsableGPUSaysWhy(t *testing.T) {
	h := newFastHost(t)
	h.refused(api.CodeHostUnsupported, "lends no GPU", "spawn", "--gpu")
	h.restart("RAMET_GPUS=FFFF:fe:1f.7")
	h.refused(api.CodeHostUnsupported, "no PCI device ffff:fe:1f.7", "spawn", "--gpu")
	doctor := h.ramet("doctor")
	equal(t, "doctor fails", doctor.code != 0, true)
	has(t, doctor.stdout, "no PCI device ffff:fe:1f.7")
	equal(t, "branches", len(asJSON[[]api.Branch](h, "ls")), 0)
}

func TestAGPUServesOneBranchAtATime(t *testing.T) {
	h := newGPUHost(t)
	has(t, h.ok("doctor"), *card+".0, "+*card+".1")

	// The group goes whole, or not at all.
	h.writeCard(1, "driver/unbind", *card+".1")
	has(t, h.ramet("doctor").stdout, *card+".1", "not to vfio-pci")
	h.refused(api.CodeHostUnsupported, "not to vfio-pci", "spawn", "--gpu")
	h.writeCard(1, "subsystem/drivers_probe", *card+".1")

	first := h.ok("spawn", "--gpu", "--memory", "512M")
	step := h.step(first, fmt.Sprintf(writeDrive, first)+"cat /sys/bus/pci/devices/0000:01:00.?/device | tee /unsynced")
	equal(t, "its devices", h.ok("replay", first), "0x0010\n0x11e8")
	h.refused(api.CodeInsufficientGPU, "1 in all, 0 free", "spawn", "--gpu", "--memory", "512M")
	h.refused(api.CodeInsufficientGPU, "1 in all, 0 free", "fork", first)
	h.ok("tag", step, "used")
	h.ok("release", first)

	// Nobody gets a device that was not reset.
	h.writeCard(0, "reset_method", "\n")
	h.refused(api.CodeHostUnsupported, "cannot reset", "fork", "used")
	h.writeCard(0, "reset_method", "default")

	second := h.ok("fork", "used")
	equal(t, "the drive and the disk", h.sh(second, readDrive+"cat /unsynced"), first+"\n0x0010\n0x11e8")
	for _, c := range asJSON[[]api.Commit](h, "log", second) {
		equal(t, fmt.Sprint("disk only, in a commit of kind ", c.Kind), c.DiskOnly, true)
	}
	has(t, h.ok("log", second), "disk only")
}

func TestABranchWithAGPUBootsFromItsDisk(t *testing.T) {
	heavy(t)
	h := newGPUHost(t)
	const state = "echo $(</f) /dev/shm/* $(pgrep -c -x sleep) /dev/nvme0n*"
	b := h.ok("spawn", "--gpu", "--memory", "512M")
	h.sh(b, fmt.Sprintf(writeDrive, "kept")+"echo 0 >/proc/sys/vm/dirty_writeback_centisecs; echo one >/f; : >/dev/shm/f")
	sleeper := asJSON[api.Exec](h, "exec", b, "--detach", "--", "sleep 1d")
	h.refused(api.CodeInvalidRequest, "disk only", "exec", b, "--trace", "--", "true")
	h.refused(api.CodeInvalidShape, "512MiB", "resize", b, "--memory", "1G")

	h.ok("hibernate", b)
	equal(t, "VMs while it sleeps", len(h.vmms()), 0)
	equal(t, "its command", must(h.client.GetExec(t.Context(), b, sleeper.ID)).State, api.ExecInterrupted)
	equal(t, "after a wake", h.sh(b, awaitDrive+state), "one /dev/shm/* 0 /dev/nvme0n1")

	h.step(b, "echo two >/f; false", "--rollback-on-failure")
	equal(t, "after a rollback", h.sh(b, readDrive+"cat /f"), "kept\none")
	h.sh(b, "echo three >/f")
	has(t, h.diff(b), "changed /f")

	plainFork := h.ok("fork", b, "--no-gpu")
	equal(t, "a fork without it", h.sh(plainFork, state), "three /dev/shm/* 0 /dev/nvme0n*")
	equal(t, "disk only, in that", asJSON[api.Commit](h, "show", h.show(plainFork).Head).DiskOnly, false)
	h.ok("release", plainFork)

	file := filepath.Join(t.TempDir(), "gpu.ramet")
	h.ok("export", b, file)
	h.crash()
	restored := h.ok("restore", b+"~1")
	equal(t, "a restore after a crash", h.sh(restored, "cat /f"), "one")
	h.refused(api.CodeInsufficientGPU, "0 free", "exec", b, "--", "true")
	h.ok("release", b, restored)
	h.ok("gc")
	imported := strings.Fields(h.ok("import", file))[0]
	equal(t, "an import", h.sh(imported, readDrive+"cat /f"), "kept\nthree")
	h.ok("check", "--read-data")
}
