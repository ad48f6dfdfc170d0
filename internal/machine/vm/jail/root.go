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
	// sharedMemory holds the working folders. A jail with namespaces mounts a tmpfs of its own over
	// it.
	sharedMemory = "/dev/shm"
	// jailID is the id given to Firecracker's jailer, which makes it part of the root folder's path.
	jailID = "vm"
	// ownProc is where a procfs that shows only the jail's processes is mounted, for links to the
	// VMM's descriptors. It is not /proc, because single files of the host's /proc are mounted
	// there.
	ownProc = "own"

	readOnly = unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV
)

// makeRoot makes an empty folder on a new tmpfs, and changes into it. The path is the one that
// Firecracker's jailer takes as its root.
func (p *plan) makeRoot() error {
	// A huge page would hide the holes in a file of changed pages.
	options := "mode=755,huge=never"
	if _, err := os.Stat("/sys/kernel/mm/transparent_hugepage"); err != nil {
		options = "mode=755"
	}
	if p.FolderBytes > 0 {
		options += fmt.Sprintf(",size=%d", p.FolderBytes)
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

// mountsFiles reports whether the machine's files are mounted in the working folder. That takes
// root, and a FUSE mount that is not detached. Otherwise the files are symbolic links to
// descriptors that the VMM inherits.
func (p *plan) mountsFiles() bool { return p.Level == ownUser && p.FilesNamespace != 0 }

// files maps each name in the working folder to the machine's file in FilesDir that appears there.
func (p *plan) files() map[string]string {
	files := maps.Clone(p.Memories)
	files[Disk] = p.Disk
	return files
}

// addMachineFiles puts the machine's memory and disk in the working folder.
func (p *plan) addMachineFiles() error {
	if p.FilesDir == 0 {
		return nil
	}
	// This descriptor leads to every machine's files, so the VMM must not inherit it.
	defer unix.Close(p.FilesDir)
	if p.FilesNamespace != 0 {
		defer unix.Close(p.FilesNamespace)
	}
	if p.mountsFiles() {
		return p.mountMachineFiles()
	}
	proc := "/proc"
	if p.Level.hasNamespaces() {
		proc = "/" + ownProc
	}
	for name, source := range p.files() {
		fd, err := unix.Openat(p.FilesDir, source, unix.O_PATH, 0)
		if err != nil {
			return err
		}
		if err := os.Symlink(fmt.Sprintf("%s/self/fd/%d", proc, fd), name); err != nil {
			return err
		}
	}
	return nil
}

// mountMachineFiles mounts the machine's files in the working folder. A mount can be copied only
// from within its own namespace, so this thread enters the files' namespace, and then returns.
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

// copyMount returns the descriptor of a detached copy of the mounts at a path, with the given
// attributes set.
func copyMount(dir int, path string, attributes uint64) (int, error) {
	tree, err := unix.OpenTree(dir, path, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	if err != nil {
		return tree, err
	}
	attr := &unix.MountAttr{Attr_set: attributes, Propagation: unix.MS_PRIVATE}
	return tree, unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, attr)
}

// attach mounts tree at a path in the working folder, and closes it.
func attach(tree int, at string, folder bool) error {
	defer unix.Close(tree)
	// The mount point exists already if it lies inside an earlier mount.
	if unix.Access(at, unix.F_OK) != nil {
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

// addDevice puts a device file in the working folder. A VMM with its own uid gets a new node that
// it owns, because it may have no access to the host's node.
func (p *plan) addDevice(path string) error {
	if p.Level != ownUser {
		return bind(path, 0)
	}
	var stat unix.Stat_t
	if err := errors.Join(unix.Stat(path, &stat), os.MkdirAll("."+filepath.Dir(path), 0o755)); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return errors.Join(
		unix.Mknod("."+path, unix.S_IFCHR|0o600, int(stat.Rdev)),
		os.Chown("."+path, p.UID, p.UID),
	)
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
		const flags = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
		err = errors.Join(err, os.Mkdir(ownProc, 0o755), unix.Mount("proc", ownProc, "proc", flags, "subset=pid"))
	}
	if err != nil {
		return err
	}
	// The pivot stacks the old root on top of the new root, from where the unmount removes it.
	if err := unix.PivotRoot(".", "."); err != nil {
		return err
	}
	return errors.Join(unix.Unmount(".", unix.MNT_DETACH), os.Chdir("/"))
}
