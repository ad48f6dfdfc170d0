package api

// Printed is the end of what a command printed, as text.
type Printed struct {
	Stdout    string `json:"stdout"`
	Stderr    string `json:"stderr"`
	Truncated bool   `json:"truncated,omitempty" doc:"Earlier output is left out."`
}

// Trial is a command that ran on a throwaway fork. Its commit can be replayed,
// read, compared and forked for as long as the one that it started from is kept.
type Trial struct {
	Commit *Commit `json:"commit,omitempty" doc:"With the command and its outcome. Absent with an error."`
	Printed
	Cancelled bool   `json:"cancelled,omitempty" doc:"It was killed, since another had won."`
	Error     *Error `json:"error,omitempty" doc:"Why it has no commit."`
}

// DryRun is what a command would do.
type DryRun struct {
	Commit Commit `json:"commit" doc:"With the command and its outcome. It is no part of the branch."`
	Printed
	Diff Diff `json:"diff"`
}

// RaceRequest asks to run commands at once, each on a fork of a branch.
type RaceRequest struct {
	Commands []ExecRequest `json:"commands" minItems:"1" maxItems:"64" nullable:"false" doc:"None has input or a terminal."`
}

// Race is how one went.
type Race struct {
	Winner *int    `json:"winner" doc:"The index of the first to exit with 0, whose commit is now the branch's head. Null if none did."`
	Trials []Trial `json:"trials" nullable:"false" doc:"In the order of the commands."`
}

// BisectRequest asks where a check starts to fail.
type BisectRequest struct {
	Check ExecRequest `json:"check" doc:"It passes by exiting with 0. It has no input or terminal."`
	Good  string      `json:"good,omitempty" doc:"An ancestor at which it is known to pass. Only later commits are tried."`
	Each  bool        `json:"each,omitempty" doc:"Run it at every commit."`
}

// Probe is one run of a check.
type Probe struct {
	Commit Commit `json:"commit" doc:"The one that was checked."`
	Outcome
	Printed
	Score float64 `json:"score" doc:"The last line of stdout, if that is a number. Otherwise 1 for a pass, and 0."`
}

// Bisection is the answer to a BisectRequest.
type Bisection struct {
	FirstBad *Commit  `json:"first_bad" doc:"Null if the check passes at the end. With each, the first of the failures that last until then."`
	LastGood *Commit  `json:"last_good" doc:"Null if it fails from the start."`
	Probes   []Probe  `json:"probes" nullable:"false" doc:"In the order they ran or, with each, oldest first."`
	Warnings []string `json:"warnings,omitempty"`
}
