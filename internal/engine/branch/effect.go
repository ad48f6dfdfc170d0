package branch

import (
	"time"

	"github.com/ramet-vm/ramet/api"
)

// Effect is a Do, Cancel, Reply or Vacate.
type Effect interface{ effect() }

// Action is work for the owner of a State, who reports its end with Finished.
type Action string

// The actions. One that fails leaves the branch as it was, except that Greet, Replace, Recover
// and Destroy end its VM even then.
const (
	Load       Action = "load"       // start a VM from the head
	Greet      Action = "greet"      // wait until the guest of a wake answers
	Replace    Action = "replace"    // end the VM, and Load another
	Pause      Action = "pause"      // stop the vCPUs
	Unpause    Action = "unpause"    // start them again
	Serve      Action = "serve"      // let the request use the running VM
	Amend      Action = "amend"      // let the request work on the branch, with or without a VM
	Snapshot   Action = "snapshot"   // commit, and leave the VM running or paused as it is
	Checkpoint Action = "checkpoint" // Snapshot, unless the head has all that the machine has done
	CommitEnd  Action = "commitEnd"  // commit once for each command that has ended
	Sleep      Action = "sleep"      // commit, then free the VM
	Recover    Action = "recover"    // free a VM that has ended, and go back to where it was last saved
	UndoBoot   Action = "undoBoot"   // go back from a disk that does not boot, to the machine before it
	Record     Action = "record"     // write the branch's row
	Destroy    Action = "destroy"    // free any VM, and record the release
)

// Do starts an Action.
type Do struct {
	Action Action
	For    Request // zero if the branch acts by itself

	// Then is the state that the action stores with its last write, if it changes the state and
	// must not do so in a write of its own. Every other write has State.Stored.
	Then api.State

	VM VM // for Load and Replace: the number of the new VM

	// For Recover: how the VM ended, and whether even the commands that could go on are to be interrupted.
	Death  Died
	GiveUp bool
}

// Cancel ends the waits of the Action under way, unless it has finished by then.
type Cancel struct {
	After time.Duration
	Cause error
	Kill  bool // the VM is ended too, which cuts a commit short
}

// Reply answers a Request.
type Reply struct {
	To  uint64
	Err error
}

// Vacate gives up the branch's place in admission. Load takes one if the branch has none.
type Vacate struct{}

func (Do) effect()     {}
func (Cancel) effect() {}
func (Reply) effect()  {}
func (Vacate) effect() {}
