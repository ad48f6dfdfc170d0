package job

import (
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	lending "github.com/ramet-vm/ramet/internal/folder"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// changes maps each inotify event that is watched to what the host is told.
var changes = map[uint32]guestproto.Change{
	unix.IN_CREATE:     guestproto.Created,
	unix.IN_MOVED_TO:   guestproto.Created,
	unix.IN_MODIFY:     guestproto.Written,
	unix.IN_DELETE:     guestproto.Removed,
	unix.IN_MOVED_FROM: guestproto.Renamed,
	unix.IN_ATTRIB:     guestproto.Chmodded,
}

// isNameless reports whether name is what inotify calls a file that was opened with O_TMPFILE and
// has no name yet. That is # and the file's inode number.
func isNameless(name string) bool { return strings.TrimRight(name, "0123456789") == "#" }

// watcher is the state of one OpWatch.
type watcher struct {
	job
	root      string
	recursive bool
	inotify   int
	// folders has the watched folders, relative to root, by their watch descriptors.
	folders map[int]string
	// replaceCookie identifies the rename with which a job last replaced a file. That rename is not
	// reported, because the replacement is reported as a write.
	replaceCookie uint32
}

// watch answers OpWatch. It sends events until the host closes the stream.
func (j job) watch(root string, recursive bool) error {
	return j.sendChanges(root, recursive, func(*watcher) error { return nil })
}

// watchFolders answers OpWatchFolders. Unlike watch, it ends if the root is moved away.
func (j job) watchFolders(root string) error {
	return j.sendChanges(root, false, func(w *watcher) error {
		if _, err := unix.InotifyAddWatch(w.inotify, root, unix.IN_MOVE_SELF|unix.IN_MASK_ADD); err != nil {
			return pathError("watch", root, err)
		}
		return j.EachEntry(func(e *guestproto.Entry) error { return ignoreMissing(w.add(e.Path, false)) })
	})
}

// sendChanges watches the root and whatever addMore adds.
func (j job) sendChanges(root string, recursive bool, addMore func(*watcher) error) error {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return pathError("watch", root, err)
	}
	events := os.NewFile(uintptr(fd), "inotify")
	defer events.Close()
	w := &watcher{job: j, root: root, recursive: recursive, inotify: fd, folders: map[int]string{}}
	if err := w.add(".", false); err != nil {
		return err
	}
	if err := addMore(w); err != nil {
		return err
	}
	if err := j.Send(&guestproto.Event{Change: guestproto.Watching}); err != nil {
		return err
	}
	go func() {
		// The host sends nothing more, so this returns when it closes the stream.
		_, _ = guestproto.Next[*guestproto.End](j.Job)
		_ = events.Close()
	}()
	buf := make([]byte, 64<<10)
	for {
		if err := j.Flush(); err != nil {
			return err
		}
		n, err := events.Read(buf)
		if err != nil {
			return err
		}
		if err := w.handleAll(buf[:n]); err != nil {
			return err
		}
	}
}

// add watches a folder, and in a recursive watch the folders inside it. If the folder is new, add
// also reports the files that were created in it before its watch began.
func (w *watcher) add(folder string, isNew bool) error {
	mask := uint32(unix.IN_ONLYDIR | unix.IN_EXCL_UNLINK)
	for bit := range changes {
		mask |= bit
	}
	path := filepath.Join(w.root, folder)
	descriptor, err := unix.InotifyAddWatch(w.inotify, path, mask)
	if errors.Is(err, syscall.ENOSPC) {
		return errors.New(guestproto.TooManyWatches)
	}
	if err != nil {
		return pathError("watch", path, err)
	}
	w.folders[descriptor] = folder
	if !w.recursive {
		return nil
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := filepath.Join(folder, entry.Name())
		if isNew {
			if err := w.report(guestproto.Created, name); err != nil {
				return err
			}
		}
		if entry.IsDir() {
			if err := ignoreMissing(w.add(name, isNew)); err != nil {
				return err
			}
		}
	}
	return nil
}

// remove stops watching a folder and the folders inside it.
func (w *watcher) remove(folder string) {
	for descriptor, watched := range w.folders {
		if strings.HasPrefix(watched+"/", folder+"/") {
			// The kernel may have dropped the watch already.
			_, _ = unix.InotifyRmWatch(w.inotify, uint32(descriptor))
			delete(w.folders, descriptor)
		}
	}
}

// handleAll handles the events of one read. The kernel never splits an event between reads.
func (w *watcher) handleAll(data []byte) error {
	for len(data) > 0 {
		var event unix.InotifyEvent
		if _, err := binary.Decode(data, binary.NativeEndian, &event); err != nil {
			return err
		}
		data = data[unix.SizeofInotifyEvent:]
		name := unix.ByteSliceToString(data[:event.Len])
		data = data[event.Len:]
		if err := w.handle(event, name); err != nil {
			return err
		}
	}
	return nil
}

// handle reports one event, and keeps the watches in step with the folders that come and go.
func (w *watcher) handle(event unix.InotifyEvent, name string) error {
	folder, isWatched := w.folders[int(event.Wd)]
	change, isChange := changes[event.Mask&^unix.IN_ISDIR]
	watchEnded := event.Mask&unix.IN_IGNORED != 0
	switch {
	case event.Mask&unix.IN_Q_OVERFLOW != 0:
		return errors.New("changes came faster than they were read, and some were missed")
	case watchEnded && folder == ".", event.Mask&unix.IN_MOVE_SELF != 0:
		return pathError("watch", w.root, syscall.ENOENT)
	case watchEnded:
		delete(w.folders, int(event.Wd))
		return nil

	// A sync's file is reported once it has its real name.
	case lending.IsTemporary(name):
		return nil

	// The next three cases hide the steps by which a job replaces a file.
	case change == guestproto.Chmodded && isNameless(name):
		return nil
	case strings.HasPrefix(name, temporaryPrefix):
		w.replaceCookie = event.Cookie
		return nil
	case event.Cookie != 0 && event.Cookie == w.replaceCookie:
		return nil

	case !isWatched || !isChange || name == "":
		return nil
	}

	path := filepath.Join(folder, name)
	if err := w.report(change, path); err != nil {
		return err
	}
	if !w.recursive || event.Mask&unix.IN_ISDIR == 0 {
		return nil
	}
	if change == guestproto.Created {
		return ignoreMissing(w.add(path, true))
	}
	if change == guestproto.Renamed {
		w.remove(path)
	}
	return nil
}

// report sends an Event. For a Long request it also sends the file's Entry, if the file still
// exists.
func (w *watcher) report(change guestproto.Change, name string) error {
	var entry *guestproto.Entry
	if w.long && change != guestproto.Removed && change != guestproto.Renamed {
		entry, _ = w.entry(filepath.Join(w.root, name), filepath.Base(name))
	}
	if err := w.Send(&guestproto.Event{Change: change, Name: name, Entry: entry != nil}); err != nil {
		return err
	}
	if entry == nil {
		return nil
	}
	return w.Send(entry)
}
