package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

func (a *app) bisectCommand() *cobra.Command {
	var req api.BisectRequest
	cmd := &cobra.Command{
		Use:   "bisect REF [flags] -- CHECK...",
		Short: "Find the first commit at which a check fails",
		Long: `Find the first commit at which a check fails. It runs on throwaway forks that
have no network, and passes by exiting with 0. One argument is a shell line.

A commit is named only if the check was seen to pass just before it. If it
passed nowhere, the exit code is 1, except with --each.`,
		Example: "  ramet bisect dev -- make test\n  ramet bisect dev --each -- ./reward",
		Args:    func(cmd *cobra.Command, args []string) error { return parseExecArgs(cmd, args, &req.Check) },
		RunE: withClient(func(ctx context.Context, c *ramet.Client, args []string) error {
			b, err := c.Bisect(ctx, args[0], req)
			if err != nil {
				return err
			}
			a.warn(b.Warnings...)
			if err := a.report(b, a.formatBisection(b, req.Each)); err != nil {
				return err
			}
			if b.Verdict == api.VerdictNoPass && !req.Each {
				return exitCode(exitFailed)
			}
			return nil
		}),
	}
	helpAfterBranch(cmd)
	commandFlags(cmd, &req.Check)
	cmd.Flags().Func("good", "try no commit before this `REF`, at which the check should pass", into(&req.Good, parseName))
	cmd.Flags().BoolVar(&req.Each, "each", false, "score every commit: by the check's last line if that is a number, and otherwise 1 or 0")
	cmd.Flags().BoolVar(&req.AllowNetwork, "allow-network", false, "give the check the branch's network")
	return cmd
}

// formatBisection gives a table of the probes, and then what they showed.
func (a *app) formatBisection(b api.Bisection, each bool) string {
	probes := b.Probes
	if b.GoodProbe != nil {
		probes = append([]api.Probe{*b.GoodProbe}, probes...)
	}
	table := a.formatProbes(probes, each) + "\n"
	failure, failed := b.Failure()
	if !failed {
		return table + "The check passes at the last commit.\n"
	}
	var printed strings.Builder
	for line := range strings.Lines(failure.Stdout + failure.Stderr) {
		printed.WriteString("  " + a.style.faint.Render(escape(strings.TrimRight(strings.ReplaceAll(line, "\t", "    "), "\r\n"))) + "\n")
	}
	if b.FirstBad != nil {
		return table + fmt.Sprintf("The check first fails at commit %s: %s\n", shortID(b.FirstBad.ID), a.style.did(*b.FirstBad, 4*commandWidth)) + printed.String()
	}
	next := "See that the check is right. If it passes only from some step on, name that with --good, or try every commit with --each.\n"
	if each {
		next = ""
	}
	return table + "The check failed at every commit that was tried, so none is to blame.\n" + printed.String() + next
}

func (a *app) formatProbes(probes []api.Probe, scores bool) string {
	rows := [][]string{a.style.header([]string{"COMMIT", "DEPTH", "CHECK", "COMMAND"})}
	if scores {
		rows[0] = a.style.header([]string{"COMMIT", "DEPTH", "CHECK", "SCORE", "COMMAND"})
	}
	for _, p := range probes {
		row := []string{a.style.id.Render(shortID(p.Commit.ID)), fmt.Sprint(p.Commit.Depth), a.style.good.Render("passes")}
		if exit, _ := formatOutcome(p.Outcome); exit != "0" {
			row[2] = a.style.bad.Render("fails with " + exit)
		}
		if scores {
			row = append(row, strconv.FormatFloat(p.Score, 'g', -1, 64))
		}
		rows = append(rows, append(row, a.style.did(p.Commit, commandWidth)))
	}
	return columns(rows)
}

func (a *app) raceCommand() *cobra.Command {
	var shared api.ExecRequest
	var key string
	cmd := &cobra.Command{
		Use:   "race BRANCH [flags] -- LINE...",
		Short: "Run commands on forks of a branch, and keep the first that succeeds",
		Long: `Run commands on forks of a branch, and keep the first that succeeds. Each LINE is
a shell line. The exit code is 0 with a winner, 1 without, and 125 if Ramet failed.`,
		Example:     "  ramet race dev -- 'git apply a.patch && make test' 'git apply b.patch && make test'",
		Annotations: map[string]string{relaysExitCode: ""},
		Args:        paths("BRANCH", "LINE..."),
		RunE: withClient(func(ctx context.Context, c *ramet.Client, args []string) error {
			var commands []api.ExecRequest
			for _, shared.Command = range args[1:] {
				if strings.HasPrefix(shared.Command, "-") {
					return invalid("%q is not a shell line", shared.Command).WithHint("Each argument is a command of its own, so quote each: 'ls -l'.")
				}
				commands = append(commands, shared)
			}
			race, err := c.Race(ramet.WithKey(ctx, key), args[0], commands...)
			if err != nil {
				return err
			}
			return a.reportRace(race, args[1:])
		}),
	}
	commandFlags(cmd, &shared)
	recordFlags(cmd, &shared, &key)
	return cmd
}

func (a *app) reportRace(race api.Race, lines []string) error {
	if !slices.ContainsFunc(race.Trials, func(t api.Trial) bool { return t.Error == nil }) {
		return race.Trials[0].Error
	}
	if race.Winner != nil {
		a.printTrial(*race.Trials[*race.Winner].Commit, race.Trials[*race.Winner].Printed)
	}
	a.note("%s", strings.TrimSuffix(formatRace(race, lines), "\n"))
	if err := a.report(race, ""); err != nil || race.Winner != nil {
		return err
	}
	a.note("ramet: none succeeded, and the branch is as it was. `ramet replay COMMIT` prints what one printed.")
	return exitCode(exitFailed)
}

func formatRace(race api.Race, lines []string) string {
	rows := [][]string{{"RESULT", "COMMIT", "EXIT", "RAN", "COMMAND"}}
	for i, t := range race.Trials {
		row := []string{"lost", "", "", "", clip(lines[i], commandWidth)}
		switch {
		case t.Error != nil:
			row[0], row[4] = "error", row[4]+": "+escape(t.Error.Message)
		case race.Winner != nil && *race.Winner == i:
			row[0] = "won"
		case t.Cancelled:
			row[0] = "killed"
		case *t.Commit.ExitCode != 0:
			row[0] = "failed"
		}
		if t.Commit != nil {
			row[1] = shortID(t.Commit.ID)
			row[2], row[3] = formatOutcome(t.Commit.Outcome)
		}
		rows = append(rows, row)
	}
	return columns(rows)
}

func (a *app) printTrial(commit api.Commit, p api.Printed) {
	defer func() {
		for _, c := range commit.Connections {
			if !c.Allowed {
				a.note("ramet: refused %s: %s", escape(cmp.Or(c.Name, c.Address)), escape(c.Reason))
			}
		}
	}()
	if a.json {
		return
	}
	if p.Truncated {
		a.note("ramet: this is the end of the output, and `ramet replay %s` prints all", shortID(commit.ID))
	}
	_, _ = io.WriteString(a.stdout, p.Stdout) // the next write fails too
	_, _ = io.WriteString(a.stderr, p.Stderr)
}

func (a *app) dryRun(ctx context.Context, c *ramet.Client, branch string, req api.ExecRequest, allowNetwork bool) error {
	run, err := c.DryRun(ctx, branch, req, ramet.AllowNetwork(allowNetwork))
	if err != nil {
		return err
	}
	if run.Stdout != "" && !a.json && !strings.HasSuffix(run.Stdout, "\n") {
		run.Stdout += "\n" // the diff follows
	}
	a.printTrial(run.Commit, run.Printed)
	exit, _ := formatOutcome(run.Commit.Outcome)
	a.note("ramet: the dry run exited with %s and changed %s. The branch is as it was, and the run is commit %s.",
		exit, formatCount(len(run.Diff.Files), "file", "files"), shortID(run.Commit.ID))
	if err := a.report(run, a.formatDiff(run.Diff)); err != nil {
		return err
	}
	return exitCode(*run.Commit.ExitCode)
}
