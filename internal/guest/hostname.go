package guest

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/netfiles"
)

// maxRenameWait is how long the agent waits for a new name to be written. Writes never end on a file
// system that a user has frozen, and the agent must live to run the command that thaws it.
const maxRenameWait = 5 * time.Second

// nameKeeper gives the machine its host name. Its zero value is for a machine that has just booted.
type nameKeeper struct {
	// given is the name in the last Identify.
	given string
	// written is closed once the last name is in the files. It is nil before the first.
	written chan struct{}
}

// set names the machine, unless the user has named it in /etc/hostname. It ignores failures, since a
// full or read-only disk must not prevent a boot or a fork.
func (k *nameKeeper) set(given string) {
	// A wake brings the same name as before, and must leave alone any name that the user has set
	// since.
	if given == k.given {
		return
	}
	var etc netfiles.Etc
	if k.given == "" {
		_ = etc.Prepare()
	}
	k.given = given
	name := etc.Name(given)
	_ = unix.Sethostname([]byte(name))

	earlier, done := k.written, make(chan struct{})
	k.written = done
	go func() {
		defer close(done)
		if earlier != nil {
			<-earlier
		}
		etc.SetName(name)
	}()
	select {
	case <-done:
	case <-time.After(maxRenameWait):
	}
}
