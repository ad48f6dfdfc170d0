package job

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

var changes = map[uint32]guestproto.Change{
	unix.IN_CREATE: guestproto.Created, unix.IN_MOVED_TO: guestproto.Created, unix.IN_MODIFY: guestproto.Written,
	unix.IN_DELETE: guestproto.Removed, unix.IN_MOVED_FROM: guestproto.Renamed, unix.IN_ATTRIB: guestproto.Chmodded,
}

// isNameless knows what the kernel calls a file that has no name yet.
func isNameless(name string) bool { return strings.TrimRight(name, "0123456789") == "#" }

type watcher struct {
	job
	*guestproto.Request
	fd      int
	folders map[int]string // relative to Path, by their watches
	hidden  uint32         // the cookie of the move that ends a replacement
}

// watch sends events until the host closes the stream.
func (j job) watch(req *guestproto.Request) error {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return pathError("watch", req.Path, err)
	}
	events := os.NewFile(uintptr(fd), "inotify")
	defer events.Close()
	w := &watcher{job: j, Request: req, fd: fd, folders: map[int]string{}}
	if err = w.add(".", false); err == nil {
		err = j.Send(&guestproto.Event{Change: guestproto.Watching})
	}
	go func() {
		_, _ = guestproto.Next[*guestproto.End](j.Job) // nothing comes but the stream's end
		_ = events.Close()
	}()
	for buf := make([]byte, 64<<10); err == nil; {
		if err = j.Flush(); err != nil {
			break
		}
		var n int
		n, err = events.Read(buf)
		for rest := buf[:n]; len(rest) > 0 && err == nil; {
			var e unix.InotifyEvent
			_, _ = binary.Decode(rest, binary.NativeEndian, &e) // the kernel writes whole ones
			name := rest[unix.SizeofInotifyEvent:][:e.Len]
			err, rest = w.handle(e, unix.ByteSliceToString(name)), rest[unix.SizeofInotifyEvent+len(name):]
		}
	}
	return err
}

// add watches a folder. In a new one, it reports what came before the watch did.
func (w *watcher) add(folder string, isNew bool) error {
	mask := uint32(unix.IN_ONLYDIR | unix.IN_EXCL_UNLINK)
	for bit := range changes {
		mask |= bit
	}
	path := filepath.Join(w.Path, folder)
	id, err := unix.InotifyAddWatch(w.fd, path, mask)
	if errors.Is(err, syscall.ENOSPC) {
		return errors.New("there are more folders to watch than fs.inotify.max_user_watches allows")
	} else if err != nil {
		return pathError("watch", path, err)
	}
	if w.folders[id] = folder; !w.Recursive {
		return nil
	}
	entries, err := os.ReadDir(path)
	for i := 0; i < len(entries) && err == nil; i++ {
		name := filepath.Join(folder, entries[i].Name())
		if isNew {
			err = w.report(guestproto.Created, name)
		}
		if entries[i].IsDir() && err == nil {
			err = unlessGone(w.add(name, isNew))
		}
	}
	return err
}

func unlessGone(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil
	}
	return err
}

func (w *watcher) handle(e unix.InotifyEvent, name string) error {
	folder, known := w.folders[int(e.Wd)]
	change, path := changes[e.Mask&^unix.IN_ISDIR], filepath.Join(folder, name)
	switch {
	case e.Mask&unix.IN_Q_OVERFLOW != 0:
		return errors.New("changes came faster than they were read, and some were missed")
	case e.Mask&unix.IN_IGNORED != 0 && folder == ".":
		return pathError("watch", w.Path, syscall.ENOENT)
	case e.Mask&unix.IN_IGNORED != 0:
		delete(w.folders, int(e.Wd))
		return nil
	case change == guestproto.Chmodded && isNameless(name):
		return nil
	case strings.HasPrefix(name, besidePrefix):
		w.hidden = e.Cookie
		return nil
	case !known || name == "" || change == guestproto.Watching || e.Cookie != 0 && e.Cookie == w.hidden:
		return nil
	}
	if err := w.report(change, path); err != nil || !w.Recursive || e.Mask&unix.IN_ISDIR == 0 {
		return err
	}
	if change == guestproto.Created {
		return unlessGone(w.add(path, true))
	}
	for id, folder := range w.folders {
		if change == guestproto.Renamed && strings.HasPrefix(folder+"/", path+"/") {
			_, _ = unix.InotifyRmWatch(w.fd, uint32(id)) // it may be gone
			delete(w.folders, id)
		}
	}
	return nil
}

func (w *watcher) report(change guestproto.Change, name string) error {
	var entry *guestproto.Entry
	if w.Long && change != guestproto.Removed && change != guestproto.Renamed {
		entry, _ = w.entry(filepath.Join(w.Path, name), filepath.Base(name)) // it may be gone
	}
	if err := w.Send(&guestproto.Event{Change: change, Name: name, Entry: entry != nil}); err != nil || entry == nil {
		return err
	}
	return w.Send(entry)
}
