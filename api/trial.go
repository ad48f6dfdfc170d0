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

// DryRunRequest asks what a command would do.
type DryRunRequest struct {
	ExecRequest
	AllowNetwork bool `json:"allow_network,omitempty" doc:"Give it the network that the branch has, so that what it sends is real. Otherwise it has none."`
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
	Check        ExecRequest `json:"check" doc:"It passes by exiting with 0. It has no input or terminal."`
	Good         string      `json:"good,omitempty" doc:"An ancestor at which it should pass. No earlier commit is tried."`
	Each         bool        `json:"each,omitempty" doc:"Run it at every commit."`
	AllowNetwork bool        `json:"allow_network,omitempty" doc:"Give the check the network that the branch has. Otherwise it has none."`
}

// Probe is one run of a check.
type Probe struct {
	Commit Commit `json:"commit" doc:"The one that was checked."`
	Outcome
	Printed
	Score float64 `json:"score" doc:"The last line of stdout, if that is a number. Otherwise 1 for a pass, and 0."`
}

// Verdict is what a bisection's probes showed.
type Verdict string

// The verdicts.
const (
	VerdictFound  Verdict = "found"   // the check passed at one commit, and failed at the next
	VerdictPasses Verdict = "passes"  // it passed at the last commit
	VerdictNoPass Verdict = "no_pass" // it failed wherever it was tried, so no commit is to blame
)

// Bisection is the answer to a BisectRequest.
type Bisection struct {
	Verdict   Verdict  `json:"verdict" enum:"found,passes,no_pass" doc:"found: the check passed at last_good, and failed at first_bad. passes: it passed at the last commit. no_pass: it failed wherever it was tried."`
	FirstBad  *Commit  `json:"first_bad" doc:"Null unless the verdict is found. With each, the first of the failures that last until the end."`
	LastGood  *Commit  `json:"last_good" doc:"The latest commit at which the check was seen to pass. Null if the verdict is no_pass."`
	Probes    []Probe  `json:"probes" nullable:"false" doc:"In the order they ran or, with each, oldest first."`
	GoodProbe *Probe   `json:"good_probe,omitempty" doc:"The check at the request's good, which is run only if no later commit passed."`
	Warnings  []string `json:"warnings,omitempty"`
}

// Failure returns the probe that best shows why the check fails: that of FirstBad or, if the
// check never passed, that of the last commit. It reports false if the check passes at the end.
func (b Bisection) Failure() (failure Probe, found bool) {
	for _, p := range b.Probes {
		isFirstBad := b.FirstBad != nil && p.Commit.ID == b.FirstBad.ID
		isLatest := b.Verdict == VerdictNoPass && p.Commit.Depth >= failure.Commit.Depth
		if isFirstBad || isLatest {
			failure, found = p, true
		}
	}
	return failure, found
}
