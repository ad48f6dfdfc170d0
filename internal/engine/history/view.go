package history

import (
	"context"
	"errors"
	"fmt"
	"path"
	"sync"
	"syscall"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/storage/ext4"
)

// maxReadTime is how long a view's disk may be read.
const maxReadTime = 5 * time.Minute

// view shows all files and processes of one commit. It must be closed, and is not safe for
// concurrent use.
type view struct {
	report
	commitID string
	disk     *ext4.FS
	// volumes has the attached volumes, by their folders.
	volumes map[string]*ext4.FS
	// diskOnly says that the commit's memory was not surveyed, and diskOnlyReason may say why.
	diskOnly       bool
	diskOnlyReason string
	// surveyWithin has a copy of the commit report on tmpfs at one path only. See tmpfs.go.
	surveyWithin func(path string) (report, error)
	// surveyed holds the paths for which that was done, each with the gap of its report.
	surveyed map[string]error
	close    func()
}

// openView surveys a commit, which starts a machine unless a recent survey is kept.
func (h *History) openView(ctx context.Context, commitID string) (*view, error) {
	survey, err := h.cfg.Surveys.take(ctx, commitID, "")
	if err != nil {
		return nil, err
	}
	tooSlow := fmt.Errorf("%w in %v", ext4.ErrUnreadable, maxReadTime)
	readCtx, cancel := context.WithTimeoutCause(ctx, maxReadTime, tooSlow)
	v := &view{
		commitID:       commitID,
		diskOnly:       survey.fromDisk,
		diskOnlyReason: survey.warning,
		surveyWithin:   func(path string) (report, error) { return h.surveyPath(ctx, commitID, path) },
		surveyed:       map[string]error{},
		close: func() {
			cancel()
			survey.close()
		},
	}
	v.report, err = readReport(survey)
	if err != nil {
		v.close()
		return nil, err
	}
	v.disk, err = ext4.Open(readCtx, survey.store, survey.disk)
	if err == nil {
		err = v.openVolumes(readCtx, survey)
	}
	if err != nil {
		v.close()
		return nil, err
	}
	if !v.hasMemory() {
		// The survey came from a fresh boot of the disk, whose mounts say nothing about the commit.
		v.Mounts = ""
		v.mounts = nil
	}
	return v, nil
}

// surveyPath returns a report that covers only a commit's tmpfs at one path.
func (h *History) surveyPath(ctx context.Context, commitID, path string) (report, error) {
	survey, err := h.cfg.Surveys.take(ctx, commitID, path)
	if err != nil {
		return report{}, err
	}
	defer survey.close()
	return readReport(survey)
}

// openViews opens two commits at the same time, or one after the other if the host has room for
// only one more machine.
func (h *History) openViews(ctx context.Context, firstID, secondID string) (first, second *view, err error) {
	var firstErr, secondErr error
	var opening sync.WaitGroup
	opening.Go(func() { second, secondErr = h.openView(ctx, secondID) })
	first, firstErr = h.openView(ctx, firstID)
	opening.Wait()
	switch {
	case firstErr == nil && lacksRoom(secondErr):
		second, secondErr = h.openView(ctx, secondID)
	case secondErr == nil && lacksRoom(firstErr):
		first, firstErr = h.openView(ctx, firstID)
	}

	if firstErr != nil {
		if secondErr == nil {
			second.close()
		}
		return nil, nil, firstErr
	}
	if secondErr != nil {
		first.close()
		return nil, nil, secondErr
	}
	return first, second, nil
}

// lacksRoom reports whether a machine failed to start for a reason that could pass when other
// machines end.
func lacksRoom(err error) bool {
	switch api.CodeOf(err) {
	case api.CodeInsufficientMemory, api.CodeInsufficientCPU, api.CodeInsufficientGPU, api.CodeQuotaExceeded:
		return true
	default:
		return false
	}
}

// hasMemory reports whether the view knows the commit's processes and tmpfs, and not only its disk.
func (v *view) hasMemory() bool { return !v.diskOnly }

// mountOf returns the mount that a clean, absolute path is on. For the disk, that is the zero Mount.
func (v *view) mountOf(name string) guestproto.Mount {
	for {
		if mount, found := v.mounts[name]; found || name == "/" {
			return mount
		}
		name = path.Dir(name)
	}
}

// checkReadable refuses a path on a mount that is not the disk, a volume or a tmpfs. An answer for
// such a path would really be about whatever the disk has underneath the mount.
func (v *view) checkReadable(name string) error {
	if mount := v.mountOf(name); mount.Path != "" && !mount.InMemory && v.volumes[mount.Path] == nil {
		return fault.Invalid("%.200q is on the mount %.200q, and only the disk, volumes and tmpfs are compared", name, mount.Path).
			WithHint("`ramet cat COMMIT:PATH` and `ramet cp` read any mount of a commit.")
	}
	return nil
}

// find returns what is at a clean, absolute path, or nil if nothing is. It follows no symlink.
func (v *view) find(name string) (*file, error) {
	mount := v.mountOf(name)
	if !mount.InMemory {
		inode, err := v.fileSystemOf(name).Find(name)
		if err != nil {
			return nil, err
		}
		return diskFile(name, inode)
	}
	if mount.Path == name && v.tmpfs[name] == nil {
		// The report has no entry for this mount's root folder, so one is made from the mount.
		return &file{
			Entry: guestproto.Entry{Path: name, Mode: syscall.S_IFDIR},
			stamp: ext4.Stamp{Changed: mount.Changed},
		}, nil
	}
	return v.tmpfs[name], nil
}

// withoutAgentWrites returns the file that history shows in place of f. That leaves out the files that
// a boot adds, the machine's name and the host's certificates.
func withoutAgentWrites(f *file) (*file, error) {
	f, err := withoutBootFile(f)
	if err != nil {
		return nil, err
	}
	f, err = withoutMachineName(f)
	if err != nil {
		return nil, err
	}
	return withoutHostTrust(f)
}

// warningsWithin tells the user what the view lacks at a path or below it.
func (v *view) warningsWithin(name string) []string {
	var warnings []string
	if v.diskOnlyReason != "" {
		warnings = append(warnings, v.diskOnlyReason)
	}
	if gap := v.gapWithin(name); gap != nil {
		warnings = append(warnings,
			fmt.Sprintf("some tmpfs files of commit %s are left out: %.200v. Name a narrower path", v.commitID, gap))
	}
	return warnings
}

// explainUnreadable gives the error for a disk that the host cannot read a code and a hint.
// It returns any other error, or nil, as it is.
func explainUnreadable(err error) error {
	if errors.Is(err, ext4.ErrUnreadable) {
		return api.Errorf(api.CodeFileFailed, "%v", err).WithHint("Fork the commit, and look at the fork.")
	}
	return err
}
