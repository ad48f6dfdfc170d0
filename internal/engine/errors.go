package engine

import (
	"errors"
	"syscall"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/catalog"
	"github.com/ramet-vm/ramet/internal/guestlink"
	"github.com/ramet-vm/ramet/internal/machine"
	"github.com/ramet-vm/ramet/internal/seal"
)

// ErrStopping is why a daemon that is stopping refuses or ends a call.
var ErrStopping = api.Errorf(api.CodeUnavailable, "the daemon is stopping").
	WithHint("Running commands sleep with their branches, and `ramet attach` takes them up again.")

// Explain gives any error a code and a next step, and keeps its whole message.
func Explain(err error) *api.Error {
	as := func(code api.Code, hint string) *api.Error {
		return &api.Error{Code: code, Message: err.Error(), Hint: hint}
	}
	if e, ok := errors.AsType[*api.Error](err); ok {
		return as(e.Code, e.Hint)
	}
	switch {
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return as(api.CodeDiskFull, "Free space on the disk that holds RAMET_HOME. A running machine keeps its changes, and `ramet commit` then stores them.")
	case errors.Is(err, seal.ErrDamaged):
		return as(api.CodeStoreDamaged, "Restore an earlier commit, or bring RAMET_HOME back from a backup.")
	case errors.Is(err, seal.ErrNewer):
		return as(api.CodeStoreRefused, "Upgrade Ramet, or set RAMET_HOME to another folder.")
	case errors.Is(err, catalog.ErrWrongKey):
		return as(api.CodeStoreRefused, "Put the master.key that was made with it back in RAMET_HOME.")
	case errors.Is(err, guestlink.ErrClosed), errors.Is(err, machine.ErrKilled):
		return as(api.CodeVMFailed, "The branch is back at its last commit, and its next command runs from there.")
	}
	return as(api.CodeInternal, "Run `ramet doctor`, and read daemon.log in RAMET_HOME.")
}

func invalid(format string, args ...any) *api.Error {
	return api.Errorf(api.CodeInvalidRequest, format, args...)
}

func released(branch string) *api.Error {
	return api.Errorf(api.CodeBranchReleased, "branch %s is released", branch).
		WithHint("Until `ramet gc`, the head that `ramet show %s` gives can still be forked.", branch)
}

// explainNaming words what the catalog says when it refuses to name a commit.
func explainNaming(err error, name, commit string) error {
	switch {
	case errors.Is(err, catalog.ErrNameTaken):
		return api.Errorf(api.CodeNameTaken, "a branch or a tag is already named %q", name).
			WithHint("Choose another name, or free this one with `ramet release` or `ramet tag --delete`. `ramet tag --force` moves a tag.")
	case errors.Is(err, catalog.ErrNotFound):
		return api.Errorf(api.CodeNotFound, "commit %s was collected", commit).WithHint("Tag a commit to keep it through a release.")
	}
	return err
}
