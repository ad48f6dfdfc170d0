package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/ramet-vm/ramet/internal/daemon"
	"github.com/ramet-vm/ramet/internal/machine/image"
)

// kit is all that the lab boots from.
type kit struct {
	qemu string
	// dir is the kit's temporary folder. bin is the folder in it that becomes /lab.
	dir, bin  string
	img       *image.Image
	initramfs string
	// disks are the files of the root disk, of /lab, of the image's folder in /cache/images, and of
	// /tools.
	disks []string
	// drive is the file behind the card's NVMe drive.
	drive string
}

// firecrackerDir names the folder in /lab for the Firecracker with this index in RAMET_FIRECRACKER.
func firecrackerDir(i int) string { return "firecracker-" + strconv.Itoa(i) }

// command runs a program on the real host. The program gets a process group of its own, because a
// mmdebstrap that fails sends SIGHUP to its whole group.
func command(ctx context.Context, argv ...string) error {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return nil
}

// pack makes a kit in dir. It builds the programs of the module in the working folder.
func pack(ctx context.Context, cfg daemon.Config, dir string) (k *kit, err error) {
	k = &kit{
		qemu:      cmp.Or(cfg.QEMU.Binary, "qemu-system-x86_64"),
		dir:       dir,
		bin:       filepath.Join(dir, "bin"),
		initramfs: filepath.Join(dir, "initramfs"),
		drive:     filepath.Join(dir, "drive"),
	}
	fmt.Println("== Packing the lab")
	if k.img, err = image.Default(ctx, cfg.Cache, func(p image.Progress) { fmt.Println(p.Step) }); err != nil {
		return nil, err
	}
	tools, err := fetchTools(ctx, cfg.Cache)
	if err != nil {
		return nil, err
	}
	steps := [][]string{
		// The flags are those of `make build`, so that the two share Go's build cache.
		{"go", "build", "-trimpath", "-o", k.bin + "/", "./cmd/..."},
		{"go", "test", "-trimpath", "-c", "-o", k.bin + "/", "./e2e", "./e2e/contract", "./internal/machine/vm/jail"},
		// The image is slow to store in the lab, so both suites bring it stored.
		{k.bin + "/contract.test", "-test.run=^$", "-bin=" + k.bin, "-store=" + k.bin + "/store"},
		{
			"env", "-u", "RAMET_URL", "RAMET_HOME=" + k.bin + "/seed",
			"sh", "-c", `"$0" spawn --name seed && "$0" release seed && "$0" gc && "$0" stop`, k.bin + "/ramet",
		},
		{"truncate", "-s", "16M", k.drive},
	}
	for i, program := range cfg.Firecrackers {
		to := filepath.Join(k.bin, firecrackerDir(i))
		steps = append(steps, []string{"install", "-D", "--", program, filepath.Join(to, "firecracker")})
		jailer := filepath.Join(filepath.Dir(program), strings.Replace(filepath.Base(program), "firecracker", "jailer", 1))
		steps = append(steps, []string{"install", "--", jailer, filepath.Join(to, "jailer")})
	}
	k.disks = []string{k.img.RootFS}
	for i, tree := range []string{k.bin, filepath.Dir(k.img.RootFS), tools} {
		k.disks = append(k.disks, filepath.Join(dir, "disk"+strconv.Itoa(i)))
		steps = append(steps, []string{"/sbin/mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-d", tree, k.disks[i+1], "16G"})
	}
	for _, argv := range steps {
		if err := command(ctx, argv...); err != nil {
			return nil, err
		}
	}
	initramfs, err := k.img.Initramfs(filepath.Join(k.bin, "ramet-guest"), "virtio_pci", "virtio_console")
	return k, errors.Join(err, os.WriteFile(k.initramfs, initramfs, 0o600))
}

// fetchTools returns a folder with Debian's QEMU, FUSE, BusyBox and mke2fs unpacked in it.
func fetchTools(ctx context.Context, cache string) (string, error) {
	tools := filepath.Join(cache, "lab-tools-v3")
	if _, err := os.Stat(tools); err == nil {
		return tools, nil
	}
	fmt.Println("downloading QEMU and FUSE for the lab")
	partial, err := os.MkdirTemp(cache, "lab-partial-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(partial) }()
	// The archive goes through a file and not a pipe. tar leaves the padding at the end unread, and
	// mmdebstrap fails if it cannot write that padding.
	const script = `mmdebstrap --quiet --mode=unshare --variant=extract --architectures=amd64 --include=qemu-system-x86,fuse3,busybox-static,e2fsprogs \
		--keyring=/usr/share/keyrings/debian-archive-keyring.gpg trixie "$0/tools.tar" ${RAMET_DEBIAN_MIRROR:+"$RAMET_DEBIAN_MIRROR"}
		tar -xf "$0/tools.tar" -C "$0" ./usr
		rm "$0/tools.tar"`
	if err := command(ctx, "sh", "-ec", script, partial); err != nil {
		return "", err
	}
	return tools, os.Rename(partial, tools)
}

// list returns a pattern that matches exactly the suite's tests that -run asks for, or "" if there
// are none.
func (k *kit) list(ctx context.Context, s suite) (string, error) {
	out, err := exec.CommandContext(ctx, filepath.Join(k.bin, s.program), "-test.list", cmp.Or(*pattern, ".")).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("list the tests: %w: %s", err, out)
	}
	narrow := regexp.MustCompile(s.tests)
	names := slices.DeleteFunc(strings.Fields(string(out)), func(name string) bool { return !narrow.MatchString(name) })
	if len(names) == 0 {
		return "", nil
	}
	return "^(" + strings.Join(names, "|") + ")$", nil
}
