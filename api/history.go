package api

import (
	"fmt"
	"strings"
)

// WarningHeader is the header that says why a reply holds less than was asked for.
const WarningHeader = "Ramet-Warning"

// Change is what happened to a file.
type Change string

// The kinds of change.
const (
	ChangeAdded Change = "added"
	// ChangeChanged means that the content, target, type, mode or owner differs. Times do not count.
	ChangeChanged Change = "changed"
	ChangeRemoved Change = "removed"
)

// Omission is why a change of content has no patch.
type Omission string

// The reasons for omitting a patch.
const (
	// OmittedBinary means that the file is not UTF-8, or holds a NUL.
	OmittedBinary Omission = "binary"
	// OmittedLarge means that the file, or all patches together, exceeded a limit.
	OmittedLarge Omission = "large"
)

// FileChange is one path that differs between two commits.
type FileChange struct {
	Path      string   `json:"path" doc:"The file's path in the guest."`
	PathBytes []byte   `json:"path_bytes,omitempty" doc:"The exact bytes of the path, if it is not UTF-8."`
	Change    Change   `json:"change" enum:"added,changed,removed" doc:"What happened to the file. It counts as changed if its content, target, type, mode or owner differs, but not if only its times do."`
	Before    *File    `json:"before,omitempty" doc:"The file as it was. It is absent if the file was added."`
	After     *File    `json:"after,omitempty" doc:"The file as it became. It is absent if the file was removed."`
	Patch     string   `json:"patch,omitempty" doc:"A unified diff of the file's text."`
	Omitted   Omission `json:"omitted,omitempty" enum:"binary,large" doc:"Why there is no patch. With binary, the file is not UTF-8 or holds a NUL. With large, the file, or all patches together, exceeded a limit."`
}

// Process is a process that was running in a guest at a commit.
type Process struct {
	PID     int    `json:"pid" doc:"The process id."`
	UID     uint32 `json:"uid" doc:"The id of the user that the process ran as."`
	Command string `json:"command" doc:"The process's arguments, with spaces between them."`
}

// Diff is everything that differs between two commits.
type Diff struct {
	From      string       `json:"from" doc:"The id of the commit that the comparison starts from."`
	To        string       `json:"to" doc:"The id of the commit that is compared with it."`
	Files     []FileChange `json:"files" nullable:"false" doc:"The files that differ, sorted by path."`
	Started   []Process    `json:"started" nullable:"false" doc:"The processes that run only in the second commit."`
	Ended     []Process    `json:"ended" nullable:"false" doc:"The processes that run only in the first commit."`
	Truncated bool         `json:"truncated,omitempty" doc:"Whether more files differ than one reply can hold. If so, ask for one folder at a time."`
	Warnings  []string     `json:"warnings,omitempty" doc:"Reasons why the answer may be incomplete."`
}

// DiffOptions narrow a diff.
type DiffOptions struct {
	// From is the ref to compare with. If it is empty, that is the machine before the last step.
	From string
	// Path, unless it is empty, limits the diff to one file or folder.
	Path string
	// Stat leaves the patches out.
	Stat bool
}

// BlameEntry is the change that one commit made to a file.
type BlameEntry struct {
	Commit Commit `json:"commit" doc:"The commit that made the change."`
	FileChange
}

// Blame lists the commits that changed a file.
type Blame struct {
	Path     string       `json:"path" doc:"The file's absolute path, with symlinks followed."`
	Items    []BlameEntry `json:"items" nullable:"false" doc:"The changes, oldest first. A file that came with the image counts as added by the root commit."`
	Warnings []string     `json:"warnings,omitempty" doc:"Reasons why the answer may be incomplete."`
}

// Program is a program that a traced command ran.
type Program struct {
	AtMS float64  `json:"at_ms" doc:"When it was run, in milliseconds since the command started."`
	PID  int      `json:"pid" doc:"The id of the process that ran it."`
	Path string   `json:"path" doc:"The path of the program's file."`
	Argv []string `json:"argv" nullable:"false" doc:"The program's arguments."`
}

// SystemCall is a system call that a traced command made.
type SystemCall struct {
	AtMS   float64  `json:"at_ms" doc:"When it was made, in milliseconds since the command started."`
	PID    int      `json:"pid" doc:"The id of the thread that made the call."`
	Name   string   `json:"name" doc:"The call's name."`
	Args   []string `json:"args" nullable:"false" doc:"The call's arguments. Paths are quoted, addresses are spelt out, and the rest are numbers."`
	Result *int64   `json:"result" doc:"The call's result. It is -1 if the call failed, and null if it did not return."`
	Error  string   `json:"error,omitempty" doc:"The name of the error, such as ENOENT."`
}

// String formats the call as strace would.
func (c SystemCall) String() string {
	result := "?"
	if c.Result != nil {
		result = strings.TrimSpace(fmt.Sprint(*c.Result, " ", c.Error))
	}
	return fmt.Sprintf("%s(%s) = %s", c.Name, strings.Join(c.Args, ", "), result)
}

// Trace is what a command and all of its children did until the command ended.
type Trace struct {
	Programs  []Program    `json:"programs" nullable:"false" doc:"The programs that were run."`
	Calls     []SystemCall `json:"calls" nullable:"false" doc:"The system calls, in the order in which they returned."`
	Truncated bool         `json:"truncated,omitempty" doc:"Whether the trace reached its limit, so that the rest was not recorded."`
}
