package branch

import "time"

// Event is an input to Step: a Request, Finished or Died.
type Event interface{ event() }

// Request asks something of the branch. It gets exactly one Reply, unless its ID is zero.
type Request struct {
	ID   uint64
	Verb Verb
}

// Verb is what a request asks for. The table named actions says which Action a verb needs in each
// phase. Hosts send one another the values of Hibernate and Release, so those must not change.
type Verb string

// These verbs wake a hibernated branch.
const (
	// Use runs the request's own work as an action, once the VM is running.
	Use Verb = "use"
	// Resume asks only that the VM be running.
	Resume Verb = "resume"
	// Commit commits the machine, whether or not it has changed.
	Commit Verb = "commit"
)

// These verbs never wake a hibernated branch.
const (
	// UseAsIs runs the request's own work as an action, and neither wakes nor resumes the branch.
	UseAsIs Verb = "useAsIs"
	// Suspend pauses the VM.
	Suspend Verb = "suspend"
	// Hibernate commits the machine and frees the VM.
	Hibernate Verb = "hibernate"
	// Drain hibernates the branch because the daemon stops or the branch leaves the host. It waits
	// for the guest only for DrainPatience.
	Drain Verb = "drain"
	// UpdateHead commits whatever work of the machine the head lacks.
	UpdateHead Verb = "updateHead"
	// Settle commits the commands that have ended.
	Settle Verb = "settle"
	// Flush writes the changes to the branch's row that were postponed or could not be written.
	Flush Verb = "flush"
	// RecoverOrphan recovers a branch whose VM ended together with the daemon that ran it.
	RecoverOrphan Verb = "recoverOrphan"
	// Release makes a last commit, and then ends the branch for good.
	Release Verb = "release"
	// ForceRelease ends the branch for good at once, without committing the VM.
	ForceRelease Verb = "forceRelease"
)

// Finished reports the end of the Action under way. If the action failed because the VM has ended,
// the caller must send Died first.
type Finished struct {
	Err error
	At  time.Time

	// Saved is true if the action stored the VM, in a commit or a recovery point.
	Saved bool
	// HeadReplaced is true if the action moved the head to a machine that did not come from the VM,
	// as a rollback does.
	HeadReplaced bool
	// CommandsGoOn is true after a Recover if the head holds commands that still count as running.
	CommandsGoOn bool
	// Unbootable is true after a failed Load if the head is only a disk, and its guest crashed in the boot.
	Unbootable bool
}

// Died says that a VM has ended. It may come late, and more than once.
type Died struct {
	VM     VM
	Ending Ending
	Cause  error
}

// Ending is how a VM has ended.
type Ending string

const (
	// Lost means that the VMM was killed from outside, or that the host failed the VM.
	Lost Ending = "lost"
	// Crashed means that the guest panicked or stopped answering.
	Crashed Ending = "crashed"
	// Killed means that the engine ended the VM on purpose.
	Killed Ending = "killed"
	// Rebooted means that the guest shut down in order to restart.
	Rebooted Ending = "rebooted"
	// PoweredOff means that the guest shut down in order to stay off.
	PoweredOff Ending = "poweredOff"
)

// KeepsDisk reports whether the guest has left a disk from which to boot.
func (e Ending) KeepsDisk() bool { return e == Rebooted || e == PoweredOff }

func (Request) event()  {}
func (Finished) event() {}
func (Died) event()     {}
