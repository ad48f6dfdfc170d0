package jail

import (
	"os/signal"

	"golang.org/x/sys/unix"
)

// A host that shuts down sends these signals to every process at once. A VMM must outlive them,
// so that the daemon can still commit its guest. The daemon then ends it with SIGKILL.
var shutdownSignals = []unix.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGTERM}

// blockShutdownSignals blocks them in this thread, which must be locked, and so in any program that
// it starts. Unlike an ignored signal, a blocked one stays harmless when a VMM sets a handler for it.
func blockShutdownSignals() (unblock func()) {
	var blocked, was unix.Sigset_t
	for _, s := range shutdownSignals {
		blocked.Val[0] |= 1 << (s - 1)
	}
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, &blocked, &was) // it fails only for a bad argument
	return func() { _ = unix.PthreadSigmask(unix.SIG_SETMASK, &was, nil) }
}

// ignoreShutdownSignals protects the helper itself, whose runtime unblocks them in other threads.
func ignoreShutdownSignals() {
	for _, s := range shutdownSignals {
		signal.Ignore(s)
	}
}
