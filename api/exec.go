package api

import "time"

// ExecRequest asks to run a command. Exactly one of command, argv and shell must be given.
type ExecRequest struct {
	Command   string            `json:"command,omitempty" doc:"A command line for bash, or for sh if the image has no bash."`
	Argv      []string          `json:"argv,omitempty" doc:"A program and its arguments."`
	Shell     bool              `json:"shell,omitempty" doc:"Runs the shell itself, which reads its commands from standard input."`
	Cwd       string            `json:"cwd,omitempty" doc:"The folder to run in. It is absolute, or relative to the image's working folder."`
	Env       map[string]string `json:"env,omitempty" doc:"Environment variables for this command, in addition to the branch's."`
	User      string            `json:"user,omitempty" doc:"The user to run as: a name or a number, with an optional :group."`
	TimeoutMS int64             `json:"timeout_ms,omitempty" minimum:"0" maximum:"31536000000" doc:"Ends the command after this many milliseconds, which count only while the machine runs. Zero means no limit."`
	Stdin     bool              `json:"stdin,omitempty" doc:"Keeps standard input open for writes. Otherwise the input is empty."`
	Terminal  *TerminalSize     `json:"terminal,omitempty" doc:"Runs the command on a terminal of this size. All of its output is then on stdout."`

	Metadata          map[string]string `json:"metadata,omitempty" doc:"Metadata to store with the commit, by which it can be found later."`
	Trace             bool              `json:"trace,omitempty" doc:"Records the programs that the command runs, and their system calls."`
	RollbackOnFailure bool              `json:"rollback_on_failure,omitempty" doc:"Takes the whole machine back to its state before the command, unless the command exits with 0."`
}

// TerminalSize is the size of a terminal, in characters.
type TerminalSize struct {
	Rows int `json:"rows" minimum:"1" maximum:"65535" doc:"The terminal's height."`
	Cols int `json:"cols" minimum:"1" maximum:"65535" doc:"The terminal's width."`
}

// ShellCommand is the Command of an exec that runs the shell itself.
const ShellCommand = "(shell)"

// Invocation says what was run.
type Invocation struct {
	Command string   `json:"command" doc:"The command line, or the argv quoted as a command line."`
	Argv    []string `json:"argv,omitempty" doc:"The program and its arguments, if the command was given in that form."`
	Cwd     string   `json:"cwd,omitempty" doc:"The folder that the command was run in."`
	User    string   `json:"user,omitempty" doc:"The user that the command was run as."`
}

// ExitTimedOut is the exit code of a command that ran into its timeout.
const ExitTimedOut = 124

// Outcome says how a command ended.
type Outcome struct {
	ExitCode    *int    `json:"exit_code" doc:"The exit code as a shell reports it: 128+N after signal N, and 124 after a timeout. It is null if there is no outcome."`
	Signal      string  `json:"signal,omitempty" doc:"The signal that ended the process, such as SIGKILL."`
	TimedOut    bool    `json:"timed_out" doc:"Whether the command was ended by its timeout."`
	OutOfMemory bool    `json:"out_of_memory" doc:"Whether the command failed after the guest killed one of its processes for lack of memory."`
	DurationMS  float64 `json:"duration_ms" doc:"How long the command ran by the guest's clock, in milliseconds."`
}

// ExecState is where an exec is in its life. All but ExecRunning are final.
type ExecState string

// The states of an exec.
const (
	ExecRunning ExecState = "running"
	// ExecDone means that the command ended, with any exit code, and was committed.
	ExecDone ExecState = "done"
	// ExecInterrupted means that the VM ended before the command did.
	ExecInterrupted ExecState = "interrupted"
	// ExecFailed means that the command ended, but could not be committed.
	ExecFailed ExecState = "failed"
)

// Exec is one run of a command on one branch.
type Exec struct {
	ID     string    `json:"id" doc:"The exec's id."`
	Branch string    `json:"branch" doc:"The id of the branch that the command runs on."`
	State  ExecState `json:"state" enum:"running,done,interrupted,failed" doc:"Every state but running is final. With done, the command ended with any exit code, and its output and its commit are durable. With interrupted, its VM ended first, and the command never runs on. With failed, it ended or timed out but could not be committed."`
	Invocation
	Outcome
	Stdin      bool      `json:"stdin" doc:"Whether the command was started with standard input open."`
	Terminal   bool      `json:"terminal" doc:"Whether the command was started on a terminal."`
	CommitID   string    `json:"commit_id,omitempty" doc:"The id of the durable commit that the command's end made."`
	RolledBack bool      `json:"rolled_back,omitempty" doc:"Whether the command failed and was undone. Its commit is then the parent of the commit that undid it."`
	Error      *Error    `json:"error,omitempty" doc:"Why the exec was interrupted or failed. An exec that is done has the error head_moved if it was to be rolled back and could not be."`
	Refused    []Refusal `json:"refused,omitempty" doc:"What the egress rules kept the machine from reaching while the command ran."`
	StartedAt  time.Time `json:"started_at" doc:"When the command started."`
	EndedAt    time.Time `json:"ended_at,omitzero" doc:"When the command's process ended, by the daemon's clock. Its commit is made after that."`
}

// ExecList is a list of execs, oldest first.
type ExecList struct {
	Items []Exec `json:"items" nullable:"false" doc:"The execs."`
}

// SignalRequest asks to signal a command.
type SignalRequest struct {
	Signal string `json:"signal" doc:"The signal's name or number, such as TERM, SIGTERM or 15. KILL reaches every process that the command started, and the other signals reach its process group."`
}

// MaxStdinChunk is the most bytes that one write to standard input may carry.
const MaxStdinChunk = 1 << 20
