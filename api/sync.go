package api

// SyncDirection says which side of a sync receives.
type SyncDirection string

// The directions of a sync.
const (
	SyncToMachine   SyncDirection = "to_machine"
	SyncFromMachine SyncDirection = "from_machine"
)

// SyncRequest asks to carry the changes between the folder that the client lends and a folder in a
// branch's machine.
type SyncRequest struct {
	Direction    SyncDirection     `json:"direction" enum:"to_machine,from_machine" doc:"Which way the changes go."`
	Path         string            `json:"path" doc:"The folder in the machine. A relative path starts in the folder where commands do."`
	FolderID     string            `json:"folder_id" doc:"A text that is the same for every sync of the client's folder, and differs for any other folder or computer."`
	Overwrite    []string          `json:"overwrite,omitempty" doc:"Paths inside the folder at and under which the sender's version replaces the receiver's changes. A single dot stands for the whole folder."`
	OuterIgnores []IgnoreFile      `json:"outer_ignores,omitempty" doc:"The ignore files of the repository that holds the client's folder, apart from those in the folder. A later one wins over an earlier one."`
	Watch        bool              `json:"watch,omitempty" doc:"Makes another pass whenever the sender's folder changes, until the client leaves."`
	Metadata     map[string]string `json:"metadata,omitempty" doc:"Metadata for each commit."`
}

// IgnoreFile is a .gitignore above a client's folder, or its repository's .git/info/exclude.
type IgnoreFile struct {
	Path string `json:"path" doc:"The path of the client's folder, from the folder in which the rules start. It is empty if the two are the same."`
	Text string `json:"text" doc:"The rules."`
}

// SyncResult is what one pass of a sync did.
type SyncResult struct {
	Commit    *Commit       `json:"commit,omitempty" doc:"The pass's commit, if it changed the machine."`
	Written   int           `json:"written" doc:"How many files, folders and symlinks were made, replaced or given another mode."`
	Removed   int           `json:"removed" doc:"How many were removed."`
	Bytes     int64         `json:"bytes" doc:"How many bytes of content were sent."`
	Conflicts []SyncProblem `json:"conflicts" nullable:"false" doc:"The paths that changed on both sides. The receiver's version was left as it is."`
	Failures  []SyncProblem `json:"failures" nullable:"false" doc:"The paths that could not be read or written."`
	Kept      []string      `json:"kept" nullable:"false" doc:"The synced paths that changed only on the receiving side, and were left as they are."`
}

// SyncProblem is a path that a sync did not carry.
type SyncProblem struct {
	Path   string `json:"path" doc:"The path inside the folder. A byte that is not UTF-8 is shown as U+FFFD."`
	Reason string `json:"reason" doc:"Why, in words for a person."`
}

// SyncProgress is a message from a sync that is under way. Exactly one of its fields is set.
type SyncProgress struct {
	Task *Task       `json:"task,omitempty" doc:"How far a slow pass has come."`
	Pass *SyncResult `json:"pass,omitempty" doc:"With watch, the result of a pass that has ended."`
}
