package api

import "time"

// ExecRequest asks to run a command. It has one of Command, Argv and Shell.
type ExecRequest struct {
	Command   string            `json:"command,omitempty" doc:"A line for bash, or for sh where the image has no bash."`
	Argv      []string          `json:"argv,omitempty" doc:"A program and its arguments."`
	Shell     bool              `json:"shell,omitempty" doc:"Run the shell itself, on standard input."`
	Cwd       string            `json:"cwd,omitempty" doc:"Absolute, or relative to the image's working folder."`
	Env       map[string]string `json:"env,omitempty"`
	User      string            `json:"user,omitempty" doc:"A name or a number, with an optional :group."`
	TimeoutMS int64             `json:"timeout_ms,omitempty" minimum:"0" maximum:"31536000000" doc:"Counts only while the machine runs. Zero is no limit."`
	Stdin     bool              `json:"stdin,omitempty" doc:"Keep standard input open for writes. Otherwise it is empty."`
	Terminal  *TerminalSize     `json:"terminal,omitempty" doc:"Run on a terminal of this size. All output is then stdout."`

	Metadata          map[string]string `json:"metadata,omitempty" doc:"The commit carries it, and can be found by it."`
	Trace             bool              `json:"trace,omitempty" doc:"Record the programs that it runs, and their system calls."`
	RollbackOnFailure bool              `json:"rollback_on_failure,omitempty" doc:"Unless it exits with 0, take the whole machine back to before it."`
}

// TerminalSize is the size of a terminal, in characters.
type TerminalSize struct {
	Rows int `json:"rows" minimum:"1" maximum:"65535"`
	Cols int `json:"cols" minimum:"1" maximum:"65535"`
}

// ShellCommand is the Command of an exec that runs the shell itself.
const ShellCommand = "(shell)"

// Invocation says what was run.
type Invocation struct {
	Command string   `json:"command" doc:"The shell line, or argv quoted as one."`
	Argv    []string `json:"argv,omitempty"`
	Cwd     string   `json:"cwd,omitempty"`
	User    string   `json:"user,omitempty"`
}

// ExitTimedOut is the exit code of a command that ran into its timeout.
const ExitTimedOut = 124

// Outcome says how a command ended.
type Outcome struct {
	ExitCode    *int    `json:"exit_code" doc:"As a shell reports it: 128+N after signal N, and 124 after a timeout. Null without an outcome."`
	Signal      string  `json:"signal,omitempty" doc:"The signal that ended the process, such as SIGKILL."`
	TimedOut    bool    `json:"timed_out"`
	OutOfMemory bool    `json:"out_of_memory" doc:"The command failed after the guest killed one of its processes for lack of memory."`
	DurationMS  float64 `json:"duration_ms" doc:"Run time by the guest's clock."`
}

// ExecState is where an exec is in its life. All but ExecRunning are final.
type ExecState string

// The states of an exec.
const (
	ExecRunning     ExecState = "running"
	ExecDone        ExecState = "done"        // ended, with any exit code, and committed
	ExecInterrupted ExecState = "interrupted" // its VM ended first
	ExecFailed      ExecState = "failed"      // ended, but could not be committed
)

// Exec is one run of a command on one branch.
type Exec struct {
	ID     string    `json:"id"`
	Branch string    `json:"branch"`
	State  ExecState `json:"state" enum:"running,done,interrupted,failed"`
	Invocation
	Outcome
	Stdin      bool      `json:"stdin" doc:"It was started with standard input open."`
	Terminal   bool      `json:"terminal"`
	CommitID   string    `json:"commit_id,omitempty" doc:"The durable commit that the command's end made."`
	RolledBack bool      `json:"rolled_back,omitempty" doc:"It failed, and was undone. Its commit is the parent of the one that undid it."`
	Error      *Error    `json:"error,omitempty" doc:"Why it was interrupted, failed, or could not be rolled back."`
	Refused    []Refusal `json:"refused,omitempty" doc:"What the egress rules kept the machine from while it ran."`
	StartedAt  time.Time `json:"started_at"`
	EndedAt    time.Time `json:"ended_at,omitzero" doc:"When its process ended, by the daemon's clock. The commit comes after that."`
}

// ExecList is a list of execs, oldest first.
type ExecList struct {
	Items []Exec `json:"items" nullable:"false"`
}

// SignalRequest asks to signal a command.
type SignalRequest struct {
	Signal string `json:"signal" doc:"A name or number: TERM, SIGTERM, 15. KILL reaches every process that the command started; the others reach its process group."`
}

// MaxStdinChunk is the most bytes that one write to standard input may carry.
const MaxStdinChunk = 1 << 20
