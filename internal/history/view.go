// Package history answers questions about many commits: what differs between two,
// which of them changed a file, and where a check starts to fail.
package history

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/ext4"
	"github.com/ramet-vm/ramet/internal/guestproto"
)

// docs/limits.md states these.
const (
	maxReadTime    = 5 * time.Minute
	maxMemoryFiles = 100_000
	maxProcesses   = 32_768
)

// view is all files and processes of a commit. It must be closed.
type view struct {
	guestproto.Surveyed
	disk      *ext4.FS
	memory    map[string]*file // by path
	processes map[guestproto.Process]bool
	mapped    []uint32
	// diskOnly is set if the commit's memory is unknown, and partial if some of it is.
	diskOnly, partial bool
	warnings          []string
	close             func()
}

func open(ctx context.Context, o *engine.Org, commit string) (*view, error) {
	s, err := o.Survey(ctx, commit)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, maxReadTime, fmt.Errorf("%w in %v", ext4.ErrUnreadable, maxReadTime))
	v := &view{close: func() { cancel(); s.Close() }}
	if v.diskOnly = s.Warning != ""; v.diskOnly {
		v.warnings = []string{s.Warning}
	}
	report, err := s.Store.ReadAll(s.Report)
	if err == nil {
		v.disk, err = ext4.Open(ctx, s.Store, s.Disk)
	}
	if err != nil {
		v.close()
		return nil, err
	}
	if err := v.parse(report); err != nil {
		v.partial, v.warnings = true, append(v.warnings, fmt.Sprintf("some tmpfs files of commit %s are left out: %.200v", commit, err))
	}
	return v, nil
}

// parse keeps what it has read, even with an error.
func (v *view) parse(report []byte) error {
	v.memory, v.processes = map[string]*file{}, map[guestproto.Process]bool{}
	j := guestproto.NewJob(bytes.NewBuffer(report))
	for len(v.memory) <= maxMemoryFiles && len(v.processes) <= maxProcesses {
		m, err := guestproto.Next[guestproto.Message](j)
		switch m := m.(type) {
		case *guestproto.Surveyed:
			v.Surveyed = *m
		case *guestproto.Process:
			v.processes[*m] = true
		case *guestproto.Mapped:
			v.mapped = append(v.mapped, m.Inode)
		case *guestproto.MemoryFile:
			err = v.addMemoryFile(j, m)
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return errors.New("there are too many of them, or of processes")
}

func (v *view) addMemoryFile(j *guestproto.Job, m *guestproto.MemoryFile) error {
	e, err := guestproto.Next[*guestproto.Entry](j)
	var content bytes.Buffer
	if err == nil && m.Content {
		err = j.ReceiveContent(&content)
	}
	if err == nil {
		v.memory[e.Path] = &file{Entry: *e, content: content.Bytes(), hasContent: m.Content, stamp: ext4.Stamp{
			Number: uint32(m.Inode), Mode: e.Mode, UID: e.UID, GID: e.GID, Size: e.Size, Modified: e.Modified, Changed: m.Changed,
		}}
	}
	return err
}

// find returns what is at a clean, absolute path, or nil. It follows no symlink.
func (v *view) find(name string) (*file, error) {
	if f := v.memory[name]; f != nil {
		return f, nil
	}
	in, err := v.disk.Root()
	for part := range strings.SplitSeq(name, "/") {
		if part != "" && err == nil {
			in, err = in.Child(part)
		}
	}
	if err != nil {
		return nil, err
	}
	return onDisk(name, in)
}

// resolve makes a user's path clean and absolute, and follows its symlinks: one at its
// end only if asked, or if a slash comes after that.
func (v *view) resolve(name string, followLast bool) (string, error) {
	const maxLinks = 40
	if err := engine.CheckPath(name); err != nil {
		return "", err
	}
	if name == "~" || strings.HasPrefix(name, "~/") {
		name = v.Home + name[1:]
	} else if !path.IsAbs(name) {
		name = v.Cwd + "/" + name
	}
	done, rest := "/", name
	for links := 0; rest != ""; {
		part, after, slash := strings.Cut(rest, "/")
		rest = after
		next := path.Join(done, part)
		f, err := v.find(next)
		switch {
		case err != nil:
			return "", err
		case f == nil || f.Target == "" || !slash && !followLast:
			done = next
		case links == maxLinks:
			return "", api.Errorf(api.CodeFileFailed, "%.200q has too many levels of symlinks", name).WithHint("Name the file itself.")
		default:
			if links, rest = links+1, f.Target+"/"+rest; path.IsAbs(f.Target) {
				done = "/"
			}
		}
	}
	return done, nil
}

func explain(err error) error {
	if errors.Is(err, ext4.ErrUnreadable) {
		return api.Errorf(api.CodeFileFailed, "%v", err).WithHint("Fork the commit, and look at the fork.")
	}
	return err
}

// openBoth opens two commits at once.
func openBoth(ctx context.Context, o *engine.Org, first, second string) (a, b *view, err error) {
	var otherErr error
	opened := make(chan struct{})
	go func() {
		defer close(opened)
		b, otherErr = open(ctx, o, second)
	}()
	a, err = open(ctx, o, first)
	<-opened
	switch { // a host may have room for only one copy
	case err == nil && isCrowded(otherErr):
		b, otherErr = open(ctx, o, second)
	case otherErr == nil && isCrowded(err):
		a, err = open(ctx, o, first)
	}
	if err = cmp.Or(err, otherErr); err != nil {
		for _, v := range []*view{a, b} {
			if v != nil {
				v.close()
			}
		}
	}
	return a, b, err
}

// isCrowded reports whether a machine might have started, had it been the only one.
func isCrowded(err error) bool {
	code := api.CodeOf(err)
	return code == api.CodeInsufficientMemory || code == api.CodeInsufficientCPU || code == api.CodeInsufficientGPU || code == api.CodeQuotaExceeded
}
