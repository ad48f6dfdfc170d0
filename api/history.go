package api

import (
	"fmt"
	"strings"
)

// WarningHeader is on a reply that is less than was asked for, and says why.
const WarningHeader = "Ramet-Warning"

// Change is what happened to a file.
type Change string

// The changes.
const (
	ChangeAdded   Change = "added"
	ChangeChanged Change = "changed" // its content, target, type, mode or owner, and not its times alone
	ChangeRemoved Change = "removed"
)

// Omission is why a change of content has no patch.
type Omission string

// The omissions.
const (
	OmittedBinary Omission = "binary" // it is not UTF-8, or holds a NUL
	OmittedLarge  Omission = "large"  // the file, or all patches together, passed a limit
)

// FileChange is one path that differs between two commits.
type FileChange struct {
	Path      string   `json:"path"`
	PathBytes []byte   `json:"path_bytes,omitempty" doc:"Set if the path is not UTF-8."`
	Change    Change   `json:"change" enum:"added,changed,removed"`
	Before    *File    `json:"before,omitempty"`
	After     *File    `json:"after,omitempty"`
	Patch     string   `json:"patch,omitempty" doc:"A unified diff of the text."`
	Omitted   Omission `json:"omitted,omitempty" enum:"binary,large" doc:"Why there is no patch."`
}

// Process is one that ran in a guest at a commit.
type Process struct {
	PID     int    `json:"pid"`
	UID     uint32 `json:"uid"`
	Command string `json:"command" doc:"Its arguments, with spaces between."`
}

// Diff is all that differs between two commits.
type Diff struct {
	From      string       `json:"from"`
	To        string       `json:"to"`
	Files     []FileChange `json:"files" nullable:"false" doc:"By path."`
	Started   []Process    `json:"started" nullable:"false"`
	Ended     []Process    `json:"ended" nullable:"false"`
	Truncated bool         `json:"truncated,omitempty" doc:"More files differ than a reply holds. Ask for one folder at a time."`
	Warnings  []string     `json:"warnings,omitempty"`
}

// DiffOptions narrow a diff.
type DiffOptions struct {
	From string // a ref; by default the machine before the last step
	Path string // only this file or folder
	Stat bool   // no patches
}

// BlameEntry is one commit's change of a file.
type BlameEntry struct {
	Commit Commit `json:"commit"`
	FileChange
}

// Blame is the commits that changed a file.
type Blame struct {
	Path     string       `json:"path" doc:"Absolute, with symlinks followed."`
	Items    []BlameEntry `json:"items" nullable:"false" doc:"Oldest first. A file of the image is added by the root."`
	Warnings []string     `json:"warnings,omitempty"`
}

// Program is one that a traced command ran.
type Program struct {
	AtMS float64  `json:"at_ms" doc:"Since the command started."`
	PID  int      `json:"pid"`
	Path string   `json:"path"`
	Argv []string `json:"argv" nullable:"false"`
}

// SystemCall is one that a traced command made.
type SystemCall struct {
	AtMS   float64  `json:"at_ms" doc:"Since the command started."`
	PID    int      `json:"pid" doc:"Of the thread."`
	Name   string   `json:"name"`
	Args   []string `json:"args" nullable:"false" doc:"Paths are quoted, and addresses spelt out. The rest are numbers."`
	Result *int64   `json:"result" doc:"Null if it did not return, and -1 with an error."`
	Error  string   `json:"error,omitempty" doc:"Such as ENOENT."`
}

// String gives the call as strace would.
func (c SystemCall) String() string {
	result := "?"
	if c.Result != nil {
		result = strings.TrimSpace(fmt.Sprint(*c.Result, " ", c.Error))
	}
	return fmt.Sprintf("%s(%s) = %s", c.Name, strings.Join(c.Args, ", "), result)
}

// Trace is what a command did, with all of its children, until it ended.
type Trace struct {
	Programs  []Program    `json:"programs" nullable:"false"`
	Calls     []SystemCall `json:"calls" nullable:"false" doc:"In the order in which they returned."`
	Truncated bool         `json:"truncated,omitempty" doc:"It reached its limit, and the rest was not recorded."`
}
