package api

// Printed is the end of what a command printed, as text.
type Printed struct {
	Stdout    string `json:"stdout" doc:"The end of the command's standard output, as text."`
	Stderr    string `json:"stderr" doc:"The end of the command's standard error, as text."`
	Truncated bool   `json:"truncated,omitempty" doc:"Whether earlier output is left out."`
}

// Trial is a command that ran on a throwaway fork. Its commit can be replayed, read, compared and
// forked for as long as the commit that it started from is kept.
type Trial struct {
	Commit *Commit `json:"commit,omitempty" doc:"The commit that holds the command and its outcome. It is absent if there is an error."`
	Printed
	Cancelled bool   `json:"cancelled,omitempty" doc:"Whether the command was killed because another one had won."`
	Error     *Error `json:"error,omitempty" doc:"Why the trial has no commit."`
}

// DryRunRequest asks what a command would do.
type DryRunRequest struct {
	ExecRequest
	AllowNetwork bool `json:"allow_network,omitempty" doc:"Gives the command the branch's network, so that whatever it sends is really sent. Otherwise it has no network."`
}

// DryRun is what a command would do.
type DryRun struct {
	Commit Commit `json:"commit" doc:"The commit that holds the command and its outcome. It is not part of the branch."`
	Printed
	Diff Diff `json:"diff" doc:"What the command changed."`
}

// RaceRequest asks to run commands at once, each on a fork of a branch.
type RaceRequest struct {
	Commands []ExecRequest `json:"commands" minItems:"1" maxItems:"64" nullable:"false" doc:"The commands to race. None of them may have input or a terminal."`
}

// Race is the result of a race between commands.
type Race struct {
	Winner *int    `json:"winner" doc:"The index of the first command to exit with 0, whose commit is now the branch's head. It is null if none did."`
	Trials []Trial `json:"trials" nullable:"false" doc:"The result of each command, in the order of the request."`
}

// BisectRequest asks where a check starts to fail.
type BisectRequest struct {
	Check        ExecRequest `json:"check" doc:"The command to run at each commit that is tried. It passes by exiting with 0, and may not have input or a terminal."`
	Good         string      `json:"good,omitempty" doc:"A ref for an ancestor at which the check should pass. No earlier commit is tried."`
	Each         bool        `json:"each,omitempty" doc:"Runs the check at every commit, instead of searching."`
	AllowNetwork bool        `json:"allow_network,omitempty" doc:"Gives the check the branch's network. Otherwise it has no network."`
}

// Probe is one run of a bisection's check.
type Probe struct {
	Commit Commit `json:"commit" doc:"The commit that was checked."`
	Outcome
	Printed
	Score float64 `json:"score" doc:"The last line of stdout, if that is a number. Otherwise it is 1 if the check passed, and 0 if it failed."`
}

// Verdict is what a bisection's probes showed.
type Verdict string

// The verdicts.
const (
	// VerdictFound means that the check passed at one commit and failed at the next.
	VerdictFound Verdict = "found"
	// VerdictPasses means that the check passed at the last commit.
	VerdictPasses Verdict = "passes"
	// VerdictNoPass means that the check failed wherever it was tried, so no commit is to blame.
	VerdictNoPass Verdict = "no_pass"
)

// Bisection is the answer to a BisectRequest.
type Bisection struct {
	Verdict   Verdict  `json:"verdict" enum:"found,passes,no_pass" doc:"What the probes showed. With found, the check passed at last_good and failed at first_bad. With passes, it passed at the last commit. With no_pass, it failed wherever it was tried."`
	FirstBad  *Commit  `json:"first_bad" doc:"The commit at which the check starts to fail. It is null unless the verdict is found. If every commit was checked, it is the first of the failures that last until the end."`
	LastGood  *Commit  `json:"last_good" doc:"The latest commit at which the check was seen to pass. It is null if the verdict is no_pass."`
	Probes    []Probe  `json:"probes" nullable:"false" doc:"The runs of the check, in the order in which they ran. If every commit was checked, the oldest commit comes first."`
	GoodProbe *Probe   `json:"good_probe,omitempty" doc:"The run of the check at the request's good commit, which is made only if no later commit passed."`
	Warnings  []string `json:"warnings,omitempty" doc:"Reasons why the answer may be incomplete."`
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
