package mcp

import (
	"context"
	"io"

	protocol "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// tailBytes is stated in docs/mcp.md.
const tailBytes = 1 << 10

// Online is the part of an input that gives a throwaway copy a network.
type Online struct {
	AllowNetwork bool `json:"allow_network,omitempty" jsonschema:"Give it the branch's network, so that what it sends is real. Otherwise it has none."`
}

type (
	dryRunInput struct {
		On
		How
		Online
		Command string `json:"command" jsonschema:"A line for bash."`
	}
	dryRunResult struct {
		Output   string     `json:"output"`
		ExitCode *int       `json:"exit_code"`
		Network  []string   `json:"network,omitempty" jsonschema:"The first of its connections."`
		Diff     readResult `json:"diff"`
		Commit   string     `json:"commit" jsonschema:"For read_output, diff and fork."`
	}
	raceInput struct {
		On
		How
		Meta
		Commands []string `json:"commands" jsonschema:"Lines for bash."`
	}
	trial struct {
		Won      bool   `json:"won,omitempty"`
		Killed   bool   `json:"killed,omitempty"`
		ExitCode *int   `json:"exit_code,omitempty"`
		Tail     string `json:"tail" jsonschema:"The end of its output, or why it could not run."`
		Commit   string `json:"commit,omitempty" jsonschema:"For read_output, diff and fork."`
	}
	bisectInput struct {
		At
		How
		Online
		Check string `json:"check" jsonschema:"A line for bash, which passes by exiting with 0."`
		Good  string `json:"good,omitempty" jsonschema:"A commit at which it should pass. No earlier one is tried."`
		Each  bool   `json:"each,omitempty" jsonschema:"Score every step: by the check's last line if that is a number, and otherwise 1 or 0."`
	}
	probe struct {
		Commit string  `json:"commit"`
		Passed bool    `json:"passed"`
		Score  float64 `json:"score"`
	}
	bisectResult struct {
		Verdict  api.Verdict `json:"verdict" jsonschema:"found: it passed before first_bad, and fails there. passes: it passes at the end. no_pass: it failed wherever it was tried, so see that the check is right, or give good or each."`
		FirstBad *step       `json:"first_bad,omitempty"`
		Tail     string      `json:"tail,omitempty" jsonschema:"The end of the check's output there or, with no_pass, at the last commit."`
		LastGood string      `json:"last_good,omitempty" jsonschema:"A commit for undo."`
		Probes   []probe     `json:"probes"`
		Warnings []string    `json:"warnings,omitempty"`
	}
)

func tail(p api.Printed) string {
	all := p.Stdout + p.Stderr
	return text([]byte(all[max(0, len(all)-tailBytes):]))
}

func (s *session) addTrialTools(server *protocol.Server) {
	tool(server, "dry_run", adds, "See what a command would print and change, and leave the machine as it is. It has no network unless you allow that.", s.dryRun)
	tool(server, "race", changes, "Run several commands at once, each on a copy of the machine. The first to exit with 0 is kept, and the others are dropped. Each really uses the network.", s.race)
	tool(server, "bisect", adds, "Find the first step after which a check fails. It runs on throwaway copies of a few steps, which have no network unless you allow that.", s.bisect)
}

func (s *session) dryRun(ctx context.Context, in dryRunInput) (out dryRunResult, err error) {
	branch, err := s.branch(ctx, in.On)
	if err != nil {
		return out, err
	}
	run, err := s.client.DryRun(ctx, branch, in.request(in.Command, Meta{}), ramet.AllowNetwork(in.AllowNetwork))
	seen := &excerpt{}
	_, _ = io.WriteString(seen, run.Stdout+run.Stderr)
	if out.Output = text(seen.page); seen.total > pageBytes {
		out.Output = "[this is the end: read_output has all]\n" + text(seen.tail)
	}
	out.ExitCode, out.Network, out.Diff, out.Commit = run.Commit.ExitCode, stepOf(run.Commit).Network, diffPage(run.Diff, 0), run.Commit.ID
	return out, err
}

func (s *session) race(ctx context.Context, in raceInput) (out list[trial], err error) {
	branch, err := s.branch(ctx, in.On)
	if err != nil {
		return out, err
	}
	var commands []api.ExecRequest
	for _, line := range in.Commands {
		commands = append(commands, in.request(line, in.Meta))
	}
	race, err := s.client.Race(ctx, branch, commands...)
	for i, t := range race.Trials {
		view := trial{Won: race.Winner != nil && *race.Winner == i, Killed: t.Cancelled, Tail: tail(t.Printed)}
		if t.Error != nil {
			view.Tail = t.Error.Message
		} else {
			view.ExitCode, view.Commit = t.Commit.ExitCode, t.Commit.ID
		}
		out.Items = append(out.Items, view)
	}
	return out, err
}

func (s *session) bisect(ctx context.Context, in bisectInput) (out bisectResult, err error) {
	ref, err := s.ref(ctx, in.At)
	if err != nil {
		return out, err
	}
	b, err := s.client.Bisect(ctx, ref, api.BisectRequest{Check: in.request(in.Check, Meta{}), Good: in.Good, Each: in.Each, AllowNetwork: in.AllowNetwork})
	if err != nil {
		return out, err
	}
	out.Verdict, out.Warnings = b.Verdict, b.Warnings
	if b.GoodProbe != nil {
		out.Probes = append(out.Probes, probeOf(*b.GoodProbe))
	}
	for _, p := range b.Probes {
		out.Probes = append(out.Probes, probeOf(p))
	}
	if failure, found := b.Failure(); found {
		out.Tail = tail(failure.Printed)
	}
	if b.FirstBad != nil {
		out.FirstBad = new(stepOf(*b.FirstBad))
	}
	if b.LastGood != nil {
		out.LastGood = b.LastGood.ID
	}
	return out, nil
}

func probeOf(p api.Probe) probe {
	return probe{Commit: p.Commit.ID, Passed: *p.ExitCode == 0, Score: p.Score}
}
