package folder

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// This file has the operations that make a change. Each takes effect whole or not at all.

func (l *Lender) change(req Request) (answer Answer, err error) {
	switch {
	case !l.Writable:
		return answer, errors.New("the folder is lent only for reading")
	case req.Op == OpStage:
		return answer, l.stage(req.Path)
	case req.Op == OpWrite:
		answer.Stamp, err = l.write(req)
		return answer, err
	case req.Op == OpMkdir && req.Path == "":
		return answer, l.makeRoot(filepath.Clean(l.Path))
	}
	return answer, l.inParent(req.Path, func(parent *openFolder, name string) error {
		if err := l.checkCondition(parent, name, req); err != nil {
			return err
		}
		switch req.Op {
		case OpMkdir:
			return l.mkdir(parent, name, req.Mode)
		case OpSymlink:
			return l.symlink(parent, name, req.Target)
		case OpChmod:
			return chmod(parent, name, req.Mode)
		case OpRemove:
			return parent.Remove(name)
		default:
			return fmt.Errorf("there is no operation %q", req.Op)
		}
	})
}

// checkCondition fails unless the entry is as a request expects.
func (l *Lender) checkCondition(parent *openFolder, name string, req Request) error {
	// The stamp comes last, which leaves the least time for a change that nothing sees.
	if req.Digest != "" {
		if digest, err := l.digest(parent, name); err != nil || digest != req.Digest {
			return errChanged
		}
	}
	e, err := parent.describe(name, time.Now())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if e.Stamp != req.Stamp {
		return errChanged
	}
	return nil
}

// permissions leaves out the bits that would let another user run a file as its owner.
func permissions(mode uint32) fs.FileMode { return fs.FileMode(mode) & fs.ModePerm }

func (l *Lender) giveToOwner(parent *openFolder, name string) error {
	if l.Owner == nil {
		return nil
	}
	return parent.Lchown(name, l.Owner.UID, l.Owner.GID)
}

// makeRoot makes the lent folder, and those that are missing above it.
func (l *Lender) makeRoot(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) || filepath.Dir(path) == path {
		return err
	}
	if err := l.makeRoot(filepath.Dir(path)); err != nil {
		return err
	}
	if err := os.Mkdir(path, fs.ModePerm); err != nil || l.Owner == nil {
		return err
	}
	return os.Lchown(path, l.Owner.UID, l.Owner.GID)
}

func (l *Lender) mkdir(parent *openFolder, name string, mode uint32) error {
	if err := parent.Mkdir(name, permissions(mode)); err != nil {
		return err
	}
	if err := l.giveToOwner(parent, name); err != nil {
		return err
	}
	// The umask may have taken bits away.
	return chmod(parent, name, mode)
}

func chmod(parent *openFolder, name string, mode uint32) error {
	info, err := parent.Lstat(name)
	if err != nil {
		return err
	}
	if info.Mode()&fs.ModeSymlink != 0 {
		return errChanged
	}
	return parent.Chmod(name, permissions(mode))
}

func (l *Lender) symlink(parent *openFolder, name, target string) error {
	temporary := temporaryName()
	if err := parent.Symlink(target, temporary); err != nil {
		return err
	}
	err := l.giveToOwner(parent, temporary)
	if err == nil {
		err = parent.Rename(temporary, name)
	}
	if err != nil {
		_ = parent.Remove(temporary)
	}
	return err
}

// stagedFile is a file that is being received under a temporary name, beside the path that it is for.
type stagedFile struct {
	path   string
	parent *openFolder
	name   string
	// temporary is empty once the file has its real name.
	temporary string
	file      *os.File
	// end is where the last piece ended.
	end int64
	// err is the first failure to add a piece.
	err error
}

func (l *Lender) stage(path string) error {
	l.dropStaged()
	return l.inParent(path, func(parent *openFolder, name string) error {
		temporary := temporaryName()
		// O_NONBLOCK has no effect on the file. Without it, package os would set it and clear it again.
		file, err := parent.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL|syscall.O_NONBLOCK, 0o600)
		if err == nil {
			l.staged = &stagedFile{path: path, parent: parent, name: name, temporary: temporary, file: file}
		}
		return err
	})
}

func (l *Lender) addPiece(p Piece) {
	if s := l.staged; s != nil && s.err == nil {
		_, s.err = s.file.WriteAt(p.Data, p.Offset)
		s.end = max(s.end, p.Offset+int64(len(p.Data)))
	}
}

func (l *Lender) dropStaged() {
	s := l.staged
	if s == nil {
		return
	}
	l.staged = nil
	// Nothing can be done about a failure here. A later sync removes a temporary file that is left.
	_ = s.file.Close()
	if s.temporary != "" {
		_ = s.parent.Remove(s.temporary)
	}
}

// write puts the staged file in its place, and returns the Stamp for the answer.
func (l *Lender) write(req Request) (stamp string, err error) {
	defer l.dropStaged()
	s := l.staged
	if s == nil || s.path != req.Path {
		return "", errors.New("no file is staged for this path")
	}
	modified, err := s.finish(req, l.Owner)
	if err != nil {
		return "", err
	}
	if err := l.checkCondition(s.parent, s.name, req); err != nil {
		return "", err
	}
	if err := s.parent.Rename(s.temporary, s.name); err != nil {
		return "", err
	}
	s.temporary = ""
	if e, err := s.parent.describe(s.name, time.Now()); err == nil && e.Modified == modified.UnixNano() {
		stamp = e.Stamp
	}
	return stamp, nil
}

// finish gives the file its size, owner and mode, and closes it. It also sets the file's time back by
// a nanosecond, and returns that time. Even a write within the same tick then changes the stamp.
func (s *stagedFile) finish(req Request, owner *Owner) (modified time.Time, err error) {
	if s.err != nil {
		return modified, s.err
	}
	if req.Size != s.end {
		if err := s.file.Truncate(req.Size); err != nil {
			return modified, err
		}
	}
	if owner != nil {
		if err := s.file.Chown(owner.UID, owner.GID); err != nil {
			return modified, err
		}
	}
	if err := s.file.Chmod(permissions(req.Mode)); err != nil {
		return modified, err
	}
	info, err := s.file.Stat()
	if err != nil {
		return modified, err
	}
	if err := s.file.Close(); err != nil {
		return modified, err
	}
	modified = info.ModTime().Add(-time.Nanosecond)
	return modified, s.parent.Chtimes(s.temporary, time.Time{}, modified)
}
