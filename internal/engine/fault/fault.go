// Package fault words the errors that several parts of the engine give to users. Each has a stable
// code, names its cause, and has a hint that says what to do next.
package fault

import (
	"errors"
	"syscall"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/seal"
)

// ErrStopping is the reason with which a daemon that is stopping refuses or ends a call.
var ErrStopping = api.Errorf(api.CodeUnavailable, "the daemon is stopping").
	WithHint("Running commands sleep with their branches, and `ramet attach` takes them up again.")

// Explain gives any error a code and a hint, and keeps its whole message.
func Explain(err error) *api.Error {
	as := func(code api.Code, hint string) *api.Error {
		return &api.Error{Code: code, Message: err.Error(), Hint: hint}
	}
	if known, ok := errors.AsType[*api.Error](err); ok {
		whole := *known
		whole.Message = err.Error()
		return &whole
	}
	switch {
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return as(
			api.CodeDiskFull,
			"Free space on the disk that holds RAMET_HOME. A running machine keeps its changes, and `ramet commit` then stores them.",
		)
	case errors.Is(err, catalog.ErrFileDamaged):
		return as(api.CodeStoreDamaged, "Export the branches that still open, and bring RAMET_HOME back from a backup.")
	case errors.Is(err, seal.ErrDamaged):
		return as(
			api.CodeStoreDamaged,
			"`ramet check --read-data` names every commit that this affects. Restore another, or bring RAMET_HOME back from a backup.",
		)
	case errors.Is(err, seal.ErrNewer):
		return as(api.CodeStoreRefused, "Upgrade Ramet, or set RAMET_HOME to another folder.")
	case errors.Is(err, catalog.ErrWrongKey):
		return as(
			api.CodeStoreRefused,
			"Put its own master.key back in RAMET_HOME, or name that in RAMET_MASTER_KEY_FILE. If the key is right, catalog.db is damaged.",
		)
	case errors.Is(err, guestlink.ErrClosed), errors.Is(err, machine.ErrKilled):
		return as(api.CodeVMFailed, "The branch is back where it was last saved, and its next command runs from there.")
	}
	return as(api.CodeInternal, "Run `ramet doctor`, and read daemon.log in RAMET_HOME.")
}

// Invalid returns the error for a request that can never succeed. The caller adds the hint.
func Invalid(format string, args ...any) *api.Error {
	return api.Errorf(api.CodeInvalidRequest, format, args...)
}

// Released returns the error for the use of a branch that has been released.
func Released(branch string) *api.Error {
	return api.Errorf(api.CodeBranchReleased, "branch %s is released", branch).
		WithHint("Until it is collected, the head that `ramet show %s` gives can still be forked.", branch)
}

// Expired returns the error for the use of a commit whose machine retention has dropped.
func Expired(commit string) *api.Error {
	return api.Errorf(api.CodeCommitExpired, "commit %s has expired, and only its record and output remain", commit).
		WithHint("`ramet log` marks such commits. Tag a commit to keep it past --keep-last and --keep-for.")
}

// OfName words the catalog's refusal to give a branch or a tag a name. Other errors pass unchanged.
func OfName(err error, name string) error {
	if errors.Is(err, catalog.ErrNameTaken) {
		return api.Errorf(api.CodeNameTaken, "a branch or a tag is already named %q", name).
			WithHint("Choose another name, or free this one with `ramet release` or `ramet tag --delete`. `ramet tag --force` moves a tag.")
	}
	return err
}

// OfCommit words the catalog's report that a commit has expired or was collected. Other errors
// pass unchanged.
func OfCommit(err error, commit string) error {
	switch {
	case errors.Is(err, catalog.ErrExpired):
		return Expired(commit)
	case errors.Is(err, catalog.ErrNotFound):
		return api.Errorf(api.CodeNotFound, "commit %s was collected", commit).
			WithHint("Tag a commit to keep it through a release.")
	}
	return err
}

// OrMissing returns missing in place of catalog.ErrNotFound. Other errors pass unchanged.
func OrMissing(err error, missing *api.Error) error {
	if errors.Is(err, catalog.ErrNotFound) {
		return missing
	}
	return err
}

// IgnoreMissing returns nil in place of catalog.ErrNotFound. Other errors pass unchanged.
func IgnoreMissing(err error) error {
	if errors.Is(err, catalog.ErrNotFound) {
		return nil
	}
	return err
}
