package jail

import (
	"os/signal"

	"golang.org/x/sys/unix"
)

// A host that shuts down sends these signals to every process at once. A VMM must outlive them,
// so that the daemon can still commit its guest. The daemon then ends it with SIGKILL.
var shutdownSignals = []unix.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGTERM}

// blockShutdownSignals blocks the signals in this thread, which must be locked to its goroutine. A
// program that the thread starts inherits the mask. Unlike an ignored signal, a blocked signal
// stays harmless when the VMM sets a handler for it.
func blockShutdownSignals() (unblock func()) {
	var blocked, was unix.Sigset_t
	for _, s := range shutdownSignals {
		blocked.Val[0] |= 1 << (s - 1)
	}
	// PthreadSigmask fails only for a bad argument.
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, &blocked, &was)
	return func() { _ = unix.PthreadSigmask(unix.SIG_SETMASK, &was, nil) }
}

// ignoreShutdownSignals protects the helper itself, since the Go runtime unblocks the signals in
// its other threads.
func ignoreShutdownSignals() {
	for _, s := range shutdownSignals {
		signal.Ignore(s)
	}
}
