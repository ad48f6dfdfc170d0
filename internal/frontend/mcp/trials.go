package mcp

import (
	"context"

	protocol "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// trialTailBytes is how much of a command's output a race or a bisection shows.
// docs/reference/mcp.md states it.
const trialTailBytes = 1 << 10

// NetworkOption is the part of an input that gives a throwaway copy a network.
type NetworkOption struct {
	AllowNetwork bool `json:"allow_network,omitempty" jsonschema:"Give it the branch's network, so that what it sends is real. Otherwise it has none."`
}

type (
	dryRunInput struct {
		BranchChoice
		CommandOptions
		NetworkOption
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
		BranchChoice
		CommandOptions
		MetadataOption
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
		CommitChoice
		CommandOptions
		NetworkOption
		Check string  `json:"check" jsonschema:"A line for bash, which passes by exiting with 0."`
		Good  refName `json:"good,omitempty" jsonschema:"A commit at which it should pass. No earlier one is tried."`
		Each  bool    `json:"each,omitempty" jsonschema:"Score every step: by the check's last line if that is a number, and otherwise 1 or 0."`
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

// tailOf returns the end of what a command printed.
func tailOf(p api.Printed) string {
	all := p.Stdout + p.Stderr
	return validUTF8([]byte(all[max(0, len(all)-trialTailBytes):]))
}

func (s *session) addTrialTools(server *protocol.Server) {
	addTool(server, "dry_run", additive, s.dryRun,
		"See what a command would print and change, and leave the machine as it is. It has no network "+
			"unless you allow that.")
	addTool(server, "race", destructive, s.race,
		"Run several commands at once, each on a copy of the machine. The first to exit with 0 is kept, "+
			"and the others are dropped. Each really uses the network.")
	addTool(server, "bisect", additive, s.bisect,
		"Find the first step after which a check fails. It runs on throwaway copies of a few steps, which "+
			"have no network unless you allow that.")
}

func (s *session) dryRun(ctx context.Context, in dryRunInput) (out dryRunResult, err error) {
	branch, err := s.chooseBranch(ctx, in.BranchChoice)
	if err != nil {
		return out, err
	}
	req := in.request(in.Command, MetadataOption{})
	run, err := s.client.DryRun(ctx, branch, req, ramet.AllowNetwork(in.AllowNetwork))
	if err != nil {
		return out, err
	}
	s.reach.addTrial(run.Commit.ID, branch)
	text := &excerpt{}
	text.add([]byte(run.Stdout + run.Stderr))
	output := validUTF8(text.page)
	if text.total > pageBytes {
		output = "[this is the end: read_output has all]\n" + validUTF8(text.tail)
	}
	return dryRunResult{
		Output:   output,
		ExitCode: run.Commit.ExitCode,
		Network:  describeConnections(run.Commit.Connections),
		Diff:     diffPage(run.Diff, 0),
		Commit:   run.Commit.ID,
	}, nil
}

func (s *session) race(ctx context.Context, in raceInput) (out list[trial], err error) {
	branch, err := s.chooseBranch(ctx, in.BranchChoice)
	if err != nil {
		return out, err
	}
	var commands []api.ExecRequest
	for _, line := range in.Commands {
		commands = append(commands, in.request(line, in.MetadataOption))
	}
	race, err := s.client.Race(ctx, branch, commands...)
	if err != nil {
		return out, err
	}
	for i, t := range race.Trials {
		result := trial{Won: race.Winner != nil && *race.Winner == i, Killed: t.Cancelled, Tail: tailOf(t.Printed)}
		if t.Error != nil {
			result.Tail = t.Error.Message
		} else {
			result.ExitCode = t.Commit.ExitCode
			result.Commit = t.Commit.ID
			s.reach.addTrial(t.Commit.ID, branch)
		}
		out.Items = append(out.Items, result)
	}
	return out, nil
}

func (s *session) bisect(ctx context.Context, in bisectInput) (out bisectResult, err error) {
	ref, err := s.chooseStart(ctx, in.CommitChoice)
	if err != nil {
		return out, err
	}
	good, err := s.reach.optionalRef(ctx, in.Good)
	if err != nil {
		return out, err
	}
	b, err := s.client.Bisect(ctx, ref, api.BisectRequest{
		Check:        in.request(in.Check, MetadataOption{}),
		Good:         good,
		Each:         in.Each,
		AllowNetwork: in.AllowNetwork,
	})
	if err != nil {
		return out, err
	}
	out.Verdict = b.Verdict
	out.Warnings = b.Warnings
	if b.GoodProbe != nil {
		out.Probes = append(out.Probes, probeOf(*b.GoodProbe))
	}
	for _, p := range b.Probes {
		out.Probes = append(out.Probes, probeOf(p))
	}
	if failure, found := b.Failure(); found {
		out.Tail = tailOf(failure.Printed)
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
