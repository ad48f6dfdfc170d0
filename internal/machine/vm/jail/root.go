package jail

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const (
	// sharedMemory holds working folders. With namespaces, each jail covers it
	// with a tmpfs of its own.
	sharedMemory = "/dev/shm"
	jailID       = "vm"
	// ownProc shows the VMM only itself, for links to its descriptors. It leaves
	// /proc free for single files of the host's.
	ownProc = "own"

	readOnly = unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV
)

// makeRoot makes an empty folder, where the jailer would, and changes into it.
func (p *plan) makeRoot() error {
	// A huge page would hide the holes in a file of changed pages.
	options := "mode=755,huge=never"
	if _, err := os.Stat("/sys/kernel/mm/transparent_hugepage"); err != nil {
		options = "mode=755"
	}
	if p.Room > 0 {
		options += fmt.Sprintf(",size=%d", p.Room)
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	if err := unix.Mount("jail", sharedMemory, "tmpfs", unix.MS_NOSUID, options); err != nil {
		return err
	}
	root := filepath.Join(sharedMemory, filepath.Base(p.Program), jailID, "root")
	if err := os.MkdirAll(root, 0o755); err != nil {
		return err
	}
	// Only a mount can become the root.
	return errors.Join(unix.Mount(root, root, "", unix.MS_BIND, ""), os.Chdir(root))
}

// mountsFiles says whether the machine's files are mounts in the working folder.
// Otherwise they are links to descriptors, since their own mount is detached.
func (p *plan) mountsFiles() bool { return p.Walls == ownUser && p.FilesNamespace != 0 }

func (p *plan) files() map[string]string {
	files := maps.Clone(p.Memories)
	files[Disk] = p.Disk
	return files
}

func (p *plan) addMachineFiles() error {
	if p.FilesDir == 0 {
		return nil
	}
	// It leads to every machine's files.
	defer unix.Close(p.FilesDir)
	if p.FilesNamespace != 0 {
		defer unix.Close(p.FilesNamespace)
	}
	if p.mountsFiles() {
		return p.mountMachineFiles()
	}
	proc := "/proc"
	if p.Walls < landlockOnly {
		proc = "/" + ownProc
	}
	for name, source := range p.files() {
		fd, err := unix.Openat(p.FilesDir, source, unix.O_PATH, 0)
		if err == nil {
			err = os.Symlink(fmt.Sprintf("%s/self/fd/%d", proc, fd), name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// mountMachineFiles visits the files' namespace, as a mount can be copied only there.
func (p *plan) mountMachineFiles() error {
	root, err := os.Getwd()
	if err != nil {
		return err
	}
	own, err := unix.Open("/proc/thread-self/ns/mnt", unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(own)
	// A thread can change namespace only once it has a working folder of its own.
	if err := errors.Join(unix.Unshare(unix.CLONE_FS), unix.Setns(p.FilesNamespace, unix.CLONE_NEWNS)); err != nil {
		return err
	}
	trees := map[string]int{}
	for name, source := range p.files() {
		var attributes uint64 = readOnly
		if name == Disk || p.MemoryOpensForWriting {
			attributes = 0
		}
		if trees[name], err = copyMount(p.FilesDir, source, attributes); err != nil {
			return err
		}
	}
	if err := errors.Join(unix.Setns(own, unix.CLONE_NEWNS), os.Chdir(root)); err != nil {
		return err
	}
	for name, tree := range trees {
		err = errors.Join(err, attach(tree, name, name == Late))
	}
	return err
}

func copyMount(dir int, path string, attributes uint64) (int, error) {
	tree, err := unix.OpenTree(dir, path, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	if err == nil {
		err = unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: attributes, Propagation: unix.MS_PRIVATE})
	}
	return tree, err
}

// attach mounts tree at a path in the working folder, and closes it.
func attach(tree int, at string, folder bool) error {
	defer unix.Close(tree)
	if unix.Access(at, unix.F_OK) != nil { // else an earlier mount has it
		err := os.MkdirAll(filepath.Dir(at), 0o755)
		if folder {
			err = errors.Join(err, os.Mkdir(at, 0o755))
		} else {
			err = errors.Join(err, os.WriteFile(at, nil, 0))
		}
		if err != nil {
			return err
		}
	}
	return unix.MoveMount(tree, "", unix.AT_FDCWD, at, unix.MOVE_MOUNT_F_EMPTY_PATH)
}

// bind shows a path of the host under the same name in the working folder.
func bind(path string, attributes uint64) error {
	tree, err := copyMount(unix.AT_FDCWD, path, attributes)
	if err == nil {
		err = attach(tree, "."+path, isFolder(path))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// addDevice makes a node where it can, since the host's may be closed to the VMM's uid.
func (p *plan) addDevice(path string) error {
	if p.Walls != ownUser {
		return bind(path, 0)
	}
	var stat unix.Stat_t
	if err := errors.Join(unix.Stat(path, &stat), os.MkdirAll("."+filepath.Dir(path), 0o755)); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return errors.Join(unix.Mknod("."+path, unix.S_IFCHR|0o600, int(stat.Rdev)), os.Chown("."+path, p.UID, p.UID))
}

// enterRoot adds what the program needs to the working folder, and makes that the root.
func (p *plan) enterRoot() (err error) {
	for _, path := range p.reads() {
		err = errors.Join(err, bind(path, readOnly))
	}
	for _, path := range p.devices() {
		err = errors.Join(err, p.addDevice(path))
	}
	if !p.mountsFiles() {
		err = errors.Join(err, os.Mkdir(ownProc, 0o755), unix.Mount("proc", ownProc, "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "subset=pid"))
	}
	if err == nil {
		err = unix.PivotRoot(".", ".")
	}
	if err != nil {
		return err
	}
	return errors.Join(unix.Unmount(".", unix.MNT_DETACH), os.Chdir("/"))
}
