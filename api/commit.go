package api

import "time"

// Kind says what made a commit.
type Kind string

// The kinds of commit.
const (
	KindSpawn     Kind = "spawn"
	KindExec      Kind = "exec"
	KindHibernate Kind = "hibernate"
	KindManual    Kind = "manual"
	KindBoot      Kind = "boot"  // the first of a cold fork, or after a reboot
	KindFiles     Kind = "files" // a change through the file routes or SFTP
	KindResize    Kind = "resize"
	// KindCheckpoint holds what programs did in the background before a command that may be undone.
	KindCheckpoint Kind = "checkpoint"
	KindRollback   Kind = "rollback" // the machine as it was before its parent's command
	KindDesktop    Kind = "desktop"  // an action on the desktop, with the screen after it
)

// IsStep reports whether a commit of this kind ends a step that a user took, which is what
// REF~N counts. Ramet makes the others by itself, to keep a machine as it is.
func (k Kind) IsStep() bool { return k != KindHibernate && k != KindCheckpoint }

// Fingerprint records what ran a machine, and so what can load its commits.
type Fingerprint struct {
	VMM         string `json:"vmm"`
	Version     string `json:"version"`
	Accelerator string `json:"accelerator"`
	Machine     string `json:"machine" doc:"The VMM's machine type."`
	Layout      int    `json:"layout" doc:"Version of the set of devices."`
	CPU         string `json:"cpu"`
	HostKernel  string `json:"host_kernel"`
	Protocol    int    `json:"protocol" doc:"Version of the guest protocol."`
}

// Commit is an immutable machine state. The fields of Invocation, Outcome and
// Effects are set only in a commit of kind exec, except for RolledBack.
type Commit struct {
	ID      string  `json:"id"`
	Parent  *string `json:"parent" doc:"Null for a root."`
	Branch  string  `json:"branch" doc:"The branch that made the commit."`
	Kind    Kind    `json:"kind" doc:"spawn, exec, files, desktop, resize, boot, hibernate, manual, checkpoint or rollback. More may be added."`
	Depth   int64   `json:"depth" doc:"The number of ancestors."`
	Message string  `json:"message,omitempty"`
	ExecID  string  `json:"exec_id,omitempty"`
	Invocation
	Outcome
	Effects
	Undoes      int64             `json:"undoes,omitempty" doc:"Only in a commit of kind rollback: how many commits before it are undone."`
	Desktop     *DesktopStep      `json:"desktop,omitempty" doc:"Only in a commit of kind desktop, which has a screenshot until it expires."`
	DiskOnly    bool              `json:"disk_only,omitempty" doc:"The machine has a GPU or has shut down, so the commit holds its synced disk and no memory. Whatever starts from it boots."`
	Metadata    map[string]string `json:"metadata,omitempty" doc:"The caller's own."`
	Tags        []string          `json:"tags" nullable:"false"`
	Expired     bool              `json:"expired,omitempty" doc:"Retention has dropped its machine. Its record and output remain."`
	Uploaded    *bool             `json:"uploaded,omitempty" doc:"Only in a fleet: whether it is in S3, and so outlasts its host."`
	OutputSeq   uint64            `json:"output_seq" doc:"The last frame of output that the commit holds."`
	StoredBytes int64             `json:"stored_bytes" doc:"What the commit added to the page store."`
	PauseMS     float64           `json:"pause_ms" doc:"How long the vCPUs stood still for it."`
	Shape       Shape             `json:"shape"`
	Fingerprint Fingerprint       `json:"fingerprint"`
	StartedAt   time.Time         `json:"started_at,omitzero" doc:"When its command, or the typing that it holds, started. Commits of earlier releases lack it."`
	CreatedAt   time.Time         `json:"created_at"`
}

// Effects is what else is known of a commit's command.
type Effects struct {
	Connections []Connection `json:"connections,omitempty" doc:"Those that the machine opened or was refused while it ran."`
	Traced      bool         `json:"traced,omitempty" doc:"It has a trace."`
	RolledBack  bool         `json:"rolled_back,omitempty" doc:"A rollback has undone it in the history of the ref that was asked for, whatever its kind. A fork of it keeps its effects. For a commit that is named by its id or a tag: its command failed, and was undone on the branch that ran it."`
}

// CommitList is a list of commits in which parents come before children.
type CommitList struct {
	Items []Commit `json:"items" nullable:"false"`
}

// CommitRequest asks for a commit of a branch as it is now.
type CommitRequest struct {
	Message  string            `json:"message,omitempty" maxLength:"4096"`
	Metadata map[string]string `json:"metadata,omitempty" doc:"The commit carries it, and can be found by it."`
}

// Resolved is what a ref names.
type Resolved struct {
	Commit Commit  `json:"commit"`
	Branch *Branch `json:"branch,omitempty" doc:"Set when the ref is a branch, whose head is the commit."`
}

// Graph is all that grew from one spawn: commits, and the living branches.
type Graph struct {
	Commits  []Commit `json:"commits" nullable:"false" doc:"Parents come before children."`
	Branches []Branch `json:"branches" nullable:"false"`
}

// Tag is a name that keeps a commit, its ancestors and their output.
type Tag struct {
	Name      string    `json:"name"`
	Commit    string    `json:"commit"`
	CreatedAt time.Time `json:"created_at"`
}

// TagList is a list of tags, by name.
type TagList struct {
	Items []Tag `json:"items" nullable:"false"`
}

// TagRequest asks for a tag.
type TagRequest struct {
	Name  string `json:"name"`
	Ref   string `json:"ref"`
	Force bool   `json:"force,omitempty" doc:"Move the tag if it names another commit."`
}
