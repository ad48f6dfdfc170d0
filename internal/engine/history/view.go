// Package history answers questions about many commits: what differs between two,
// which of them changed a file, and where a check starts to fail.
package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
	"syscall"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/storage/ext4"
)

// maxReadTime is stated in docs/limits.md.
const maxReadTime = 5 * time.Minute

// view is all files and processes of a commit. It must be closed.
type view struct {
	report
	commit string
	disk   *ext4.FS
	// diskOnly says why the commit's memory is unknown, if it is.
	diskOnly string
	// surveyWithin has a copy of the commit report on tmpfs at one path.
	surveyWithin func(path string) (report, error)
	// surveyed has the paths for which that was done, each with its report's gap.
	surveyed map[string]error
	close    func()
}

func open(ctx context.Context, o *engine.Org, commit string) (*view, error) {
	s, err := o.Survey(ctx, commit, "")
	if err != nil {
		return nil, err
	}
	reading, cancel := context.WithTimeoutCause(ctx, maxReadTime, fmt.Errorf("%w in %v", ext4.ErrUnreadable, maxReadTime))
	v := &view{commit: commit, diskOnly: s.Warning, surveyed: map[string]error{}, close: func() { cancel(); s.Close() }}
	v.surveyWithin = func(path string) (report, error) {
		narrow, err := o.Survey(ctx, commit, path)
		if err != nil {
			return report{}, err
		}
		defer narrow.Close()
		return readReport(narrow)
	}
	v.report, err = readReport(s)
	if err == nil {
		v.disk, err = ext4.Open(reading, s.Store, s.Disk)
	}
	if err != nil {
		v.close()
		return nil, err
	}
	if v.diskOnly != "" { // the mounts are those of a new boot, and say nothing of the commit
		v.Mounts, v.mounts = "", nil
	}
	return v, nil
}

// mountOf returns the mount that a clean, absolute path is on. For the disk, its Path is empty.
func (v *view) mountOf(name string) guestproto.Mount {
	for {
		if mount, found := v.mounts[name]; found || name == "/" {
			return mount
		}
		name = path.Dir(name)
	}
}

// checkReadable refuses a path on a mount that is neither the disk nor a tmpfs. An answer
// about it would be one about whatever the disk has underneath.
func (v *view) checkReadable(name string) error {
	if mount := v.mountOf(name); mount.Path != "" && !mount.InMemory {
		return api.Errorf(api.CodeInvalidRequest, "%.200q is on the mount %.200q, and only the disk and tmpfs are compared", name, mount.Path).
			WithHint("`ramet cat COMMIT:PATH` and `ramet cp` read any mount of a commit.")
	}
	return nil
}

// find returns what is at a clean, absolute path, or nil. It follows no symlink.
func (v *view) find(name string) (*file, error) {
	if mount := v.mountOf(name); mount.InMemory {
		if mount.Path == name && v.memory[name] == nil {
			return &file{Entry: guestproto.Entry{Path: name, Mode: syscall.S_IFDIR}, stamp: ext4.Stamp{Changed: mount.Changed}}, nil
		}
		return v.memory[name], nil
	}
	in, err := v.disk.Find(name)
	if err != nil {
		return nil, err
	}
	return onDisk(name, in)
}

// warningsWithin says what the view lacks at a path.
func (v *view) warningsWithin(name string) (warnings []string) {
	if v.diskOnly != "" {
		warnings = append(warnings, v.diskOnly)
	}
	if gap := v.gapWithin(name); gap != nil {
		warnings = append(warnings, fmt.Sprintf("some tmpfs files of commit %s are left out: %.200v. Name a narrower path", v.commit, gap))
	}
	return warnings
}

// locate is resolve, after which the view has all that is on tmpfs at the path that it returns.
func (v *view) locate(name string, followLast bool) (string, error) {
	// Each closer look may show a symlink on tmpfs that leads elsewhere.
	for range maxLinks {
		resolved, err := v.resolve(name, followLast)
		if err != nil || !v.lacksWithin(resolved) {
			return resolved, err
		}
		if err := v.completeWithin(resolved); err != nil {
			return "", err
		}
	}
	return "", errTooManyLinks(name)
}

const maxLinks = 40

func errTooManyLinks(name string) error {
	return api.Errorf(api.CodeFileFailed, "%.200q has too many levels of symlinks", name).WithHint("Name the file itself.")
}

// resolve makes a user's path clean and absolute, and follows its symlinks: one at its
// end only if asked, or if a slash comes after that.
func (v *view) resolve(name string, followLast bool) (string, error) {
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
			return "", errTooManyLinks(name)
		default:
			links, rest = links+1, f.Target+"/"+rest
			if path.IsAbs(f.Target) {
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
