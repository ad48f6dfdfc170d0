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

// loadModules loads the initramfs's modules, whose names are in dependency order.
func loadModules() error {
	paths, _ := filepath.Glob("/modules/*.ko") // fails only for a bad pattern
	for _, path := range paths {
		if err := insert(path, 0); err != nil {
			return err
		}
	}
	return os.RemoveAll("/modules")
}

func insert(path string, flags int) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	err = unix.FinitModule(int(f.Fd()), "", flags)
	if err == nil || slices.Contains([]error{unix.EEXIST, unix.ENODEV, unix.EOPNOTSUPP}, err) { // the last two: it is for another CPU
		return nil
	}
	return fmt.Errorf("%s: %w", path, err)
}

// addModuleDevices makes the nodes whose opening loads a module, as udev would.
func addModuleDevices() (err error) {
	const misc = 10
	for name, minor := range map[string]uint32{"loop-control": 237, "net/tun": 200, "mapper/control": 236} {
		err = errors.Join(err, os.MkdirAll(path.Dir("/dev/"+name), 0o755), unix.Mknod("/dev/"+name, unix.S_IFCHR|0o600, int(unix.Mkdev(misc, minor))))
	}
	_ = os.Chmod("/dev/kvm", 0o666) // if there is one
	return errors.Join(err, os.Chmod("/dev/net/tun", 0o666), os.Chmod("/dev/fuse", 0o666))
}

// standInForModprobe has the kernel ask the agent for modules, in an image without kmod.
func standInForModprobe() error {
	if unix.Access("/bin/kmod", unix.X_OK) == nil {
		return nil
	}
	return os.WriteFile("/proc/sys/kernel/modprobe", fmt.Appendf(nil, "/proc/%d/exe", os.Getpid()), 0)
}

// modprobe loads the modules that have a name or an alias, and those that they need.
func modprobe(wanted string) error {
	var uts unix.Utsname
	_ = unix.Uname(&uts) // fails only for a bad pointer
	dir := "/lib/modules/" + unix.ByteSliceToString(uts.Release[:]) + "/"
	aliases, aliasErr := os.ReadFile(dir + "modules.alias")
	deps, err := os.ReadFile(dir + "modules.dep")
	if err := errors.Join(aliasErr, err); err != nil {
		return err
	}
	plain := strings.NewReplacer("-", "_").Replace
	names := []string{plain(wanted)}
	for line := range strings.Lines(string(aliases)) {
		if words := strings.Fields(line); len(words) == 3 {
			if matches, _ := path.Match(plain(words[1]), names[0]); matches {
				names = append(names, words[2])
			}
		}
	}
	err = fmt.Errorf("no module is named %s", wanted)
	for line := range strings.Lines(string(deps)) {
		file, needs, _ := strings.Cut(line, ":")
		if name, _, _ := strings.Cut(path.Base(file), "."); !slices.Contains(names, plain(name)) {
			continue
		}
		for _, file := range slices.Backward(append([]string{file}, strings.Fields(needs)...)) {
			if err = insert(dir+file, unix.MODULE_INIT_COMPRESSED_FILE); err != nil {
				break
			}
		}
	}
	return err
}
