package guest

import (
	"runtime/debug"
	"time"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/guest/truststore"
)

// maxInstallWait is how long the agent waits for certificates to be installed. Writes never end on a
// file system that a user has frozen, and the agent must live to run the command that thaws it.
const maxInstallWait = 20 * time.Second

// trustKeeper keeps the host's certificates installed. Its zero value has none.
type trustKeeper struct {
	store *truststore.Store
	// installing is closed when the last installation ends, and is nil before the first. Until then
	// that installation owns the store that it was started with.
	installing chan struct{}
}

// set installs the certificates of m in place of any earlier ones.
func (k *trustKeeper) set(m *guestproto.Trust) {
	k.store = truststore.New("/", m)
	k.refresh()
}

// stop leaves the files as they are from now on.
func (k *trustKeeper) stop() { k.store = nil }

// bundle returns the path of a bundle with the certificates, or "" if none is installed.
func (k *trustKeeper) bundle() string {
	if k.store == nil || k.isInstalling() {
		return ""
	}
	return k.store.Bundle()
}

// refresh installs the certificates again if a program has changed a bundle.
func (k *trustKeeper) refresh() {
	if k.store == nil || k.isInstalling() || k.store.Installed() {
		return
	}
	store, done := k.store, make(chan struct{})
	k.installing = done
	go func() {
		defer close(done)
		// A full or read-only disk is no reason to refuse a command.
		_ = store.Install()
		// The garbage would otherwise be collected in every fork, and add to its commits.
		debug.FreeOSMemory()
	}()
	select {
	case <-done:
	case <-time.After(maxInstallWait):
	}
}

func (k *trustKeeper) isInstalling() bool {
	select {
	case <-k.installing:
		return false
	default:
		return k.installing != nil
	}
}
