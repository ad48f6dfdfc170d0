package guest

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// loadModules loads the kernel modules of the initramfs, whose file names sort in dependency order.
func loadModules() error {
	paths, err := filepath.Glob("/modules/*.ko")
	if err != nil {
		return err
	}
	for _, path := range paths {
		if err := insertModule(path, 0); err != nil {
			return err
		}
	}
	return os.RemoveAll("/modules")
}

// insertModule loads one module. A module that is loaded already, or that is for another kind of
// CPU, is no error.
func insertModule(path string, flags int) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	err = unix.FinitModule(int(f.Fd()), "", flags)
	forOtherCPU := errors.Is(err, unix.ENODEV) || errors.Is(err, unix.EOPNOTSUPP)
	if err == nil || errors.Is(err, unix.EEXIST) || forOtherCPU {
		return nil
	}
	return fmt.Errorf("%s: %w", path, err)
}

// addModuleDevices does what udev would: it makes the device nodes that load their module when they
// are first opened, and gives some devices their usual permissions.
func addModuleDevices() error {
	const miscMajor = 10
	minors := map[string]uint32{"/dev/loop-control": 237, "/dev/net/tun": 200, "/dev/mapper/control": 236}
	for node, minor := range minors {
		if err := os.MkdirAll(path.Dir(node), 0o755); err != nil {
			return err
		}
		// The node exists if its module came with the kernel.
		err := unix.Mknod(node, unix.S_IFCHR|0o600, int(unix.Mkdev(miscMajor, minor)))
		if err != nil && !errors.Is(err, unix.EEXIST) {
			return err
		}
	}
	// Not every machine has /dev/kvm.
	_ = os.Chmod("/dev/kvm", 0o666)
	if err := os.Chmod("/dev/net/tun", 0o666); err != nil {
		return err
	}
	return os.Chmod("/dev/fuse", 0o666)
}

// registerAsModprobe makes the kernel run the agent's program when it needs a module, unless the
// image has kmod for that.
func registerAsModprobe() error {
	if unix.Access("/bin/kmod", unix.X_OK) == nil {
		return nil
	}
	return os.WriteFile("/proc/sys/kernel/modprobe", fmt.Appendf(nil, "/proc/%d/exe", os.Getpid()), 0)
}

// modprobe loads the modules that have the wanted name or alias, each after the modules that it
// depends on. It returns the result for the last module that matches.
func modprobe(wanted string) error {
	dir := "/lib/modules/" + unix.ByteSliceToString(uname().Release[:]) + "/"
	aliases, err := os.ReadFile(dir + "modules.alias")
	if err != nil {
		return err
	}
	dependencies, err := os.ReadFile(dir + "modules.dep")
	if err != nil {
		return err
	}
	names := resolveAlias(string(aliases), wanted)
	result := fmt.Errorf("no module is named %s", wanted)
	// Each line is "file: dependency...", with the most basic dependency last.
	for line := range strings.Lines(string(dependencies)) {
		file, needs, _ := strings.Cut(line, ":")
		name, _, _ := strings.Cut(path.Base(file), ".")
		if slices.Contains(names, normalModuleName(name)) {
			result = insertBackward(dir, append([]string{file}, strings.Fields(needs)...))
		}
	}
	return result
}

// resolveAlias returns the wanted name, and the modules whose "alias pattern module" lines match
// it.
func resolveAlias(aliases, wanted string) []string {
	wanted = normalModuleName(wanted)
	names := []string{wanted}
	for line := range strings.Lines(aliases) {
		words := strings.Fields(line)
		if len(words) != 3 {
			continue
		}
		if matches, _ := path.Match(normalModuleName(words[1]), wanted); matches {
			names = append(names, words[2])
		}
	}
	return names
}

// normalModuleName spells a name with underscores, which the kernel does not tell from hyphens.
func normalModuleName(name string) string { return strings.ReplaceAll(name, "-", "_") }

// insertBackward loads compressed modules from dir, starting with the last of files.
func insertBackward(dir string, files []string) error {
	for _, file := range slices.Backward(files) {
		if err := insertModule(dir+file, unix.MODULE_INIT_COMPRESSED_FILE); err != nil {
			return err
		}
	}
	return nil
}
