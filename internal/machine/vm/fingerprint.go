package vm

import (
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/api"
)

// HostKernel returns the release of this host's kernel.
func HostKernel() string {
	var uts unix.Utsname
	// Uname fails only for a bad pointer.
	_ = unix.Uname(&uts)
	return unix.ByteSliceToString(uts.Release[:])
}

// Incompatible returns the error for a commit that this host cannot load. what names the property
// that differs, theirs is its value in the commit, and ours is its value here.
func Incompatible(what, theirs, ours, hint string) *api.Error {
	return api.Errorf(api.CodeIncompatibleCommit, "the commit's %s is %q, and this host's is %q", what, theirs, ours).
		WithHint("%s %s", hint, ColdHint)
}

// LoadFailed returns the error for a commit whose fingerprint fits, but which the VMM still failed
// to load.
func LoadFailed(vmm string, cause error, hint string) *api.Error {
	return api.Errorf(api.CodeIncompatibleCommit, "this %s cannot load the commit: %v", vmm, cause).
		WithHint("%s %s", hint, ColdHint)
}

// ColdHint tells users what they can still do with a commit that cannot be loaded.
const ColdHint = "Its history and output stay readable, and `ramet fork --cold` boots a machine from its disk."

// OtherReleaseHint is the hint for a commit whose virtual hardware this release does not know.
const OtherReleaseHint = "Load it with the release of Ramet that made it, or a later one."

// Compare returns an error unless two fingerprints agree in what every VMM
// needs. The machine type and the versions are left to the driver.
func Compare(theirs, ours api.Fingerprint) error {
	for _, field := range []struct{ what, theirs, ours, hint string }{
		{"VMM", theirs.VMM, ours.VMM, "Load it on a host where that VMM works."},
		{
			"accelerator", theirs.Accelerator, ours.Accelerator,
			"Run `ramet stop`, and go on with RAMET_ACCEL=" + theirs.Accelerator + ".",
		},
		{"device layout", strconv.Itoa(theirs.Layout), strconv.Itoa(ours.Layout), OtherReleaseHint},
		{"CPU", theirs.CPU, ours.CPU, "Load it on a host with that CPU."},
	} {
		if field.theirs != field.ours {
			return Incompatible(field.what, field.theirs, field.ours, field.hint)
		}
	}
	return nil
}
