package cli

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

const bisectHelp = `The check runs on throwaway forks, and passes by exiting with 0. One argument is
a shell line, and several are a program and its arguments. The forks have no
input, and no network unless you give --allow-network. They inherit the branch's
variables and labels, and count against quotas and usage.

Among N commits it takes at most log2(N) + 1 probes. If none of those passes, it
also tries the last commit, and then the commit of --good. It skips commits that
were rolled back, and a sleep or a checkpoint in the middle of a command. The
verdict is one of these:

    found     the check passed at one commit, and failed at the next
    passes    it passed at the last commit
    no_pass   it failed wherever it was tried, as a misspelt check does

With no_pass, no commit is named, and the exit code is 1 unless you gave --each.
If the check passes only once some step has set it up, name that step with
--good. The commits after the one that is found are not all tried. If a check
broke, was mended and broke again, the search finds one of the breaks, and
--each finds the last.

--each runs the check at every commit that is not in the middle of a command,
even one that was rolled back, several at a time. A commit's score is the last
line of the check's standard output if that is a number, and otherwise 1 for a
pass and 0 for a failure.

It prints a table of the probes and then the verdict, or with --json the
bisection.`

func (a *app) bisectCommand() *cobra.Command {
	var req api.BisectRequest
	cmd := &cobra.Command{
		Use:   "bisect REF [flags] -- CHECK...",
		Short: "Find the first commit at which a check fails",
		Long:  bisectHelp,
		Example: `  ramet bisect dev --good deps-installed --timeout 2m -- make test
  ramet bisect dev --each --json -- ./reward | jq '.probes[].score'`,
		Args: func(cmd *cobra.Command, args []string) error { return parseExecArgs(cmd, args, &req.Check) },
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
			bisection, err := client.Bisect(ctx, args[0], req)
			if err != nil {
				return err
			}
			a.warn(bisection.Warnings...)
			if err := a.report(bisection, a.formatBisection(bisection, req.Each)); err != nil {
				return err
			}
			if bisection.Verdict == api.VerdictNoPass && !req.Each {
				return exitCode(exitFailed)
			}
			return nil
		}),
	}
	parseOwnFlags(cmd)
	commandFlags(cmd, &req.Check)
	flags := cmd.Flags()
	flags.Func("good", "try no commit before this `REF`, at which the check should pass", into(&req.Good, parseName))
	flags.BoolVar(&req.Each, "each", false, "run the check at every commit, and give each a score")
	flags.BoolVar(&req.AllowNetwork, "allow-network", false, "give the check the branch's network")
	return cmd
}

// formatBisection returns a table of the probes, and then what they showed. each is --each.
func (a *app) formatBisection(bisection api.Bisection, each bool) string {
	// The verdict has a line to itself, so it can show more of a command than a table can.
	const verdictWidth = 4 * commandWidth
	probes := bisection.Probes
	if bisection.GoodProbe != nil {
		probes = append([]api.Probe{*bisection.GoodProbe}, probes...)
	}
	text := a.formatProbes(probes, each) + "\n"
	failure, failed := bisection.Failure()
	if !failed {
		return text + "The check passes at the last commit.\n"
	}
	output := a.quoteOutput(failure.Stdout + failure.Stderr)
	if bad := bisection.FirstBad; bad != nil {
		title := a.style.commitTitle(*bad, verdictWidth)
		return text + fmt.Sprintf("The check first fails at commit %s: %s\n", shortID(bad.ID), title) + output
	}
	text += "The check failed at every commit that was tried, so none is to blame.\n" + output
	if !each {
		text += "See that the check is right. If it passes only from some step on, name that with --good, " +
			"or try every commit with --each.\n"
	}
	return text
}

// quoteOutput escapes, dims and indents what a check printed.
func (a *app) quoteOutput(output string) string {
	var quoted strings.Builder
	for line := range strings.Lines(output) {
		line = strings.TrimRight(strings.ReplaceAll(line, "\t", "    "), "\r\n")
		quoted.WriteString("  " + a.style.faint.Render(escape(line)) + "\n")
	}
	return quoted.String()
}

func (a *app) formatProbes(probes []api.Probe, withScores bool) string {
	header := []string{"COMMIT", "DEPTH", "CHECK"}
	if withScores {
		header = append(header, "SCORE")
	}
	rows := [][]string{a.style.header(append(header, "COMMAND"))}
	for _, probe := range probes {
		result := a.style.good.Render("passes")
		if exit, _ := formatOutcome(probe.Outcome); exit != "0" {
			result = a.style.bad.Render("fails with " + exit)
		}
		row := []string{a.style.commitID(probe.Commit), fmt.Sprint(probe.Commit.Depth), result}
		if withScores {
			row = append(row, strconv.FormatFloat(probe.Score, 'g', -1, 64))
		}
		rows = append(rows, append(row, a.style.commitTitle(probe.Commit, commandWidth)))
	}
	return columns(rows)
}
