package branch

import "time"

// Event is a Request, Finished or Died.
type Event interface{ event() }

// Request asks for something. It gets exactly one Reply, unless its ID is zero.
type Request struct {
	ID   uint64
	Verb Verb
}

// Verb is what a request asks for.
type Verb string

// These verbs wake a branch that needs it.
const (
	Use    Verb = "use" // then Serve the request
	Resume Verb = "resume"
	Commit Verb = "commit"
)

// These verbs never wake a branch.
const (
	Suspend   Verb = "suspend"
	Hibernate Verb = "hibernate"
	Drain     Verb = "drain"     // hibernate, because the daemon stops or the branch leaves the host
	Save      Verb = "save"      // have the head hold all that the machine has done
	Settle    Verb = "settle"    // a command has ended
	Configure Verb = "configure" // Amend the branch
	Flush     Verb = "flush"     // Record what could not be written before
	Reclaim   Verb = "reclaim"   // Recover a branch whose VM ended with its daemon
	Release   Verb = "release"
	Scrap     Verb = "scrap" // release, without a last commit
)

// Finished ends the Action under way. If that failed because the VM has ended, Died comes first.
type Finished struct {
	Err error
	At  time.Time

	Saved        bool // it stored the VM, in a commit or a recovery point
	HeadReplaced bool // it moved the head to a machine that did not grow from the VM
	CommandsGoOn bool // after Recover: the head holds commands that still count as running
	Unbootable   bool // after Load: the head is only a disk, and its guest crashed in the boot
}

// Died says that a VM has ended. It may come late, and more than once.
type Died struct {
	VM     VM
	Ending Ending
	Cause  error
}

// Ending is how a VM has ended.
type Ending string

// The endings.
const (
	Lost       Ending = "lost"    // its VMM was killed, or the host failed it
	Crashed    Ending = "crashed" // its guest panicked, or stopped answering
	Killed     Ending = "killed"  // the engine ended it
	Rebooted   Ending = "rebooted"
	PoweredOff Ending = "poweredOff"
)

// KeepsDisk reports whether the guest has left a disk from which to boot.
func (e Ending) KeepsDisk() bool { return e == Rebooted || e == PoweredOff }

func (Request) event()  {}
func (Finished) event() {}
func (Died) event()     {}
