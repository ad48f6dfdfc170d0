package api

import "time"

// Kind says what made a commit.
type Kind string

// The kinds of commit.
const (
	// KindSpawn is the first commit of a branch that started from an image.
	KindSpawn Kind = "spawn"
	// KindExec is made when a command ends.
	KindExec Kind = "exec"
	// KindHibernate is made just before a branch's VM is freed.
	KindHibernate Kind = "hibernate"
	// KindManual is a commit that a caller asked for.
	KindManual Kind = "manual"
	// KindBoot is the first commit of a cold fork, or the first after a reboot.
	KindBoot Kind = "boot"
	// KindFiles is a change made through the file operations or SFTP.
	KindFiles Kind = "files"
	// KindResize is made when a machine has grown.
	KindResize Kind = "resize"
	// KindVolume is made when a volume is attached, detached or saved.
	KindVolume Kind = "volume"
	// KindCheckpoint is made by Ramet itself, to hold what a machine has done since its last commit.
	KindCheckpoint Kind = "checkpoint"
	// KindRollback holds the machine as it was before its parent's command.
	KindRollback Kind = "rollback"
	// KindDesktop is an action on the desktop, with a screenshot of the result.
	KindDesktop Kind = "desktop"
	// KindBuild is one instruction of a Dockerfile. It holds only a disk.
	KindBuild Kind = "build"
)

// IsStep reports whether a commit of this kind ends a step that a user took, which is what
// REF~N counts. Ramet makes the others by itself, to keep a machine as it is.
func (k Kind) IsStep() bool { return k != KindHibernate && k != KindCheckpoint }

// Fingerprint records what ran a machine, which decides the hosts that can load its commits.
type Fingerprint struct {
	VMM         string `json:"vmm" doc:"The name of the virtual machine monitor."`
	Version     string `json:"version" doc:"The VMM's version."`
	Accelerator string `json:"accelerator" doc:"Either kvm, or tcg for software emulation."`
	Machine     string `json:"machine" doc:"The VMM's machine type."`
	Layout      int    `json:"layout" doc:"The version of the set of virtual devices."`
	CPU         string `json:"cpu" doc:"The CPU that the guest saw."`
	HostKernel  string `json:"host_kernel" doc:"The version of the host's kernel."`
	Protocol    int    `json:"protocol" doc:"The version of the guest protocol."`
}

// Commit is a whole machine at one instant, and never changes. The fields that describe a command
// and its outcome are set only in a commit of kind exec or build.
type Commit struct {
	ID      string  `json:"id" doc:"The commit's id."`
	Parent  *string `json:"parent" doc:"The id of the parent commit. It is null for a root."`
	Branch  string  `json:"branch" doc:"The id of the branch that made the commit."`
	Via     string  `json:"via,omitempty" doc:"The id of the branch by way of which the call came to the commit, if another branch made it. To start a machine with that branch's settings, use the ref VIA@{ID}, as the SDKs do when they are given the commit."`
	Kind    Kind    `json:"kind" doc:"What made the commit: spawn, exec, files, desktop, build, resize, volume, boot, hibernate, manual, checkpoint or rollback. More kinds may be added."`
	Depth   int64   `json:"depth" doc:"The number of the commit's ancestors."`
	Message string  `json:"message,omitempty" doc:"A note on the commit, from the caller or from Ramet."`
	ExecID  string  `json:"exec_id,omitempty" doc:"The id of the exec whose end made the commit."`
	Invocation
	Outcome
	Effects
	Undoes      int64             `json:"undoes,omitempty" doc:"In a commit of kind rollback, how many of the commits before it are undone."`
	Desktop     *DesktopStep      `json:"desktop,omitempty" doc:"The action of a commit of kind desktop. Such a commit has a screenshot until it expires."`
	DiskOnly    bool              `json:"disk_only,omitempty" doc:"Whether the commit holds only a synced disk and no memory, because it is a step of a build, or the machine has a GPU or has shut down. Whatever starts from such a commit boots."`
	Metadata    map[string]string `json:"metadata,omitempty" doc:"The metadata that the caller gave for the commit."`
	Tags        []string          `json:"tags" nullable:"false" doc:"The names of the tags that point to the commit."`
	Expired     bool              `json:"expired,omitempty" doc:"Whether retention has dropped the commit's machine. Its record and its output remain."`
	Uploaded    *bool             `json:"uploaded,omitempty" doc:"In a fleet, whether the commit is in S3, and so outlasts its host. It is absent outside a fleet."`
	OutputSeq   uint64            `json:"output_seq" doc:"The number of the last frame of output that the commit holds."`
	StoredBytes int64             `json:"stored_bytes" doc:"How many bytes the commit added to the page store."`
	PauseMS     float64           `json:"pause_ms" doc:"How long the vCPUs were paused for the commit, in milliseconds."`
	Shape       Shape             `json:"shape" doc:"The machine's size and features at this commit."`
	Volumes     []VolumeMount     `json:"volumes,omitempty" doc:"The volumes that the machine has attached."`
	Fingerprint Fingerprint       `json:"fingerprint" doc:"What ran the machine."`
	StartedAt   time.Time         `json:"started_at,omitzero" doc:"When the commit's command, or the typing that it holds, started. Commits of earlier releases lack it."`
	CreatedAt   time.Time         `json:"created_at" doc:"When the commit was made."`
}

// Effects is what is known of a commit's command, apart from its outcome.
type Effects struct {
	Connections []Connection `json:"connections,omitempty" doc:"The connections that the machine opened, or was refused, while the command ran."`
	Traced      bool         `json:"traced,omitempty" doc:"Whether the command has a trace."`
	RolledBack  bool         `json:"rolled_back,omitempty" doc:"Whether a rollback has undone the commit, of whatever kind, in the history of the ref that was asked for. A fork of it keeps its effects. For a commit that is named by its id or a tag, it means that its command failed and was undone on the branch that ran it."`
}

// CommitList is a list of commits in which parents come before children.
type CommitList struct {
	Items []Commit `json:"items" nullable:"false" doc:"The commits."`
}

// CommitRequest asks for a commit of a branch as it is now.
type CommitRequest struct {
	Message  string            `json:"message,omitempty" maxLength:"4096" doc:"A note to store with the commit."`
	Metadata map[string]string `json:"metadata,omitempty" doc:"Metadata to store with the commit, by which it can be found later."`
}

// Resolved is what a ref names.
type Resolved struct {
	Commit Commit  `json:"commit" doc:"The commit that the ref names."`
	Branch *Branch `json:"branch,omitempty" doc:"The branch, if the ref is one. The commit is then its head."`
}

// Graph is everything that grew from one spawn.
type Graph struct {
	Commits  []Commit `json:"commits" nullable:"false" doc:"The commits, with parents before their children."`
	Branches []Branch `json:"branches" nullable:"false" doc:"The branches that have not been released."`
}

// Tag is a name that keeps a commit, its ancestors and their output.
type Tag struct {
	Name      string    `json:"name" doc:"The tag's name."`
	Commit    string    `json:"commit" doc:"The id of the commit that the tag names."`
	Via       string    `json:"via,omitempty" doc:"The id of the branch that the tag was made from, if another branch made the commit. A machine that starts from the tag takes that branch's settings."`
	CreatedAt time.Time `json:"created_at" doc:"When the tag was made."`
}

// TagList is a list of tags, sorted by name.
type TagList struct {
	Items []Tag `json:"items" nullable:"false" doc:"The tags."`
}

// TagRequest asks for a tag.
type TagRequest struct {
	Name  string `json:"name" doc:"The tag's name."`
	Ref   string `json:"ref" doc:"A ref for the commit to tag."`
	Force bool   `json:"force,omitempty" doc:"Moves the tag if it already names another commit."`
}
