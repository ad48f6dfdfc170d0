package vm

import (
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/api"
)

// HostKernel returns the release of this host's kernel.
func HostKernel() string {
	var uts unix.Utsname
	_ = unix.Uname(&uts) // fails only for a bad pointer
	return unix.ByteSliceToString(uts.Release[:])
}

// Incompatible is the error for a commit that differs from this host in what.
func Incompatible(what, theirs, ours, hint string) *api.Error {
	return api.Errorf(api.CodeIncompatibleCommit, "the commit's %s is %q, and this host's is %q", what, theirs, ours).
		WithHint("%s %s", hint, ColdHint)
}

// ColdHint is what is left to do with a commit that cannot be loaded.
const ColdHint = "Its history and output stay readable, and `ramet fork --cold` boots a machine from its disk."

// Compare returns an error unless two fingerprints agree in what every VMM
// needs. The machine type and the versions are left to the driver.
func Compare(theirs, ours api.Fingerprint) error {
	for _, field := range []struct{ what, theirs, ours, hint string }{
		{"VMM", theirs.VMM, ours.VMM, "Load it on a host where that VMM works."},
		{"accelerator", theirs.Accelerator, ours.Accelerator, "Run `ramet stop`, and go on with RAMET_ACCEL=" + theirs.Accelerator + "."},
		{"device layout", strconv.Itoa(theirs.Layout), strconv.Itoa(ours.Layout), "Load it with the release of Ramet that made it, or a later one."},
		{"CPU", theirs.CPU, ours.CPU, "Load it on a host with that CPU."},
	} {
		if field.theirs != field.ours {
			return Incompatible(field.what, field.theirs, field.ours, field.hint)
		}
	}
	return nil
}
