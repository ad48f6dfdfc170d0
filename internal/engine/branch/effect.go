package branch

import (
	"time"

	"github.com/ramet-vm/ramet/api"
)

// Effect is what Step asks its caller to carry out: a Do, Cancel, Reply or FreeSeat.
type Effect interface{ effect() }

// Action is work that takes time. The caller of Step does it, and reports its end with Finished.
type Action string

// An action that fails leaves the branch as it was, except that AwaitGuest, Replace, Recover and
// Destroy end the VM even when they fail.
const (
	// Load starts a VM from the head. It takes a seat if the branch has none.
	Load Action = "load"
	// AwaitGuest follows the Load of a wake, and waits until the guest answers.
	AwaitGuest Action = "awaitGuest"
	// Replace ends the VM, and starts another from the head.
	Replace Action = "replace"
	// Pause stops the vCPUs.
	Pause Action = "pause"
	// Unpause starts the vCPUs again.
	Unpause Action = "unpause"
	// Serve runs the work that a Use request brings, with a running VM.
	Serve Action = "serve"
	// ServeAsIs runs the work that a UseAsIs request brings. The VM may be paused, or there may be none.
	ServeAsIs Action = "serveAsIs"
	// CommitManually commits the machine, and leaves the VM running or paused as it was.
	CommitManually Action = "commitManually"
	// BringHeadUpToDate commits the machine only if the head lacks some of its work.
	BringHeadUpToDate Action = "bringHeadUpToDate"
	// CommitEndedCommands commits once for each command that has ended.
	CommitEndedCommands Action = "commitEndedCommands"
	// Sleep commits the machine, and then frees the VM.
	Sleep Action = "sleep"
	// Recover frees a VM that has ended, and takes the branch back to where it was last saved.
	Recover Action = "recover"
	// UndoBoot takes the branch back from a disk that does not boot to the machine before that disk.
	UndoBoot Action = "undoBoot"
	// WriteIfStale writes the branch's row.
	WriteIfStale Action = "writeIfStale"
	// Destroy frees the VM, if there is one, and records the release.
	Destroy Action = "destroy"
)

// Do starts an Action.
type Do struct {
	Action Action
	// For is the request that the action serves. It is zero if the branch acts by itself.
	For Request

	// Then is the state that the action must store in its last write, so that the new state and the
	// action's work are stored together. If Then is empty, and in every other write, the row gets
	// State.Stored.
	Then api.State

	// VM is the number of the VM that a Load or a Replace starts.
	VM VM

	// Death tells a Recover how the VM ended. It is zero for a RecoverOrphan request.
	Death Died
	// GiveUp tells a Recover to interrupt all commands, even those that the saved machine could continue.
	GiveUp bool
}

// Cancel cancels the Action under way after a delay, unless the action has finished by then.
type Cancel struct {
	After time.Duration
	Cause error
	// Kill is true if the VM must be ended too, which cuts a commit short.
	Kill bool
}

// Reply answers the Request whose ID is To.
type Reply struct {
	To  uint64
	Err error
}

// FreeSeat gives the branch's seat back to admission.
type FreeSeat struct{}

func (Do) effect()       {}
func (Cancel) effect()   {}
func (Reply) effect()    {}
func (FreeSeat) effect() {}
