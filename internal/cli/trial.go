package cli

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// A trial is a command that runs on a throwaway fork: one line of a race, or a dry run.

const raceHelp = `Each LINE is a shell line, and runs on a throwaway fork of its own, without
input or a terminal. The first to exit with 0 becomes the branch's next commit,
and the others are killed. If none succeeds, the branch stays as it was. The
branch keeps its id either way, but a win cuts its open connections and undoes
what its background programs did meanwhile.

Every fork has the branch's network, and nothing undoes what a command sent.
That includes what the programs that were already running send from each fork.

A race never undoes another caller's work. If the branch was meanwhile given a
command, a write, input, a signal or bytes on a port, or if an earlier command
has computed or printed, the race fails with head_moved, and the error names the
winner's commit. If ramet goes away, the race has no winner.

A loser's commit works with replay, diff, cat and fork for as long as the commit
that it started from is kept.

It prints the winner's output, and a table of all the commands on standard
error. With --json it prints the race. The exit code is 0 with a winner, 1
without one, and 125 if no command could run or Ramet failed.`

func (a *app) raceCommand() *cobra.Command {
	// template holds what the flags give to every command of the race.
	var template api.ExecRequest
	var key string
	cmd := &cobra.Command{
		Use:         "race BRANCH [flags] -- LINE...",
		Short:       "Run commands on forks of a branch, and keep the first that succeeds",
		Long:        raceHelp,
		Example:     "  ramet race dev -- 'git apply a.patch && make test' 'git apply b.patch && make test'",
		Annotations: map[string]string{relaysExitCode: ""},
		Args:        exactOperands("BRANCH", "LINE..."),
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
			branch, lines := args[0], args[1:]
			var commands []api.ExecRequest
			for _, line := range lines {
				if strings.HasPrefix(line, "-") {
					return invalid("%q is not a shell line", line).
						WithHint("Each argument is a command of its own, so quote each: 'ls -l'.")
				}
				command := template
				command.Command = line
				commands = append(commands, command)
			}
			race, err := client.Race(ramet.WithKey(ctx, key), branch, commands...)
			if err != nil {
				return err
			}
			return a.reportRace(race, lines)
		}),
	}
	commandFlags(cmd, &template)
	recordFlags(cmd, &template, &key)
	return cmd
}

func (a *app) reportRace(race api.Race, lines []string) error {
	anyRan := slices.ContainsFunc(race.Trials, func(trial api.Trial) bool { return trial.Error == nil })
	if !anyRan {
		return race.Trials[0].Error
	}
	if race.Winner != nil {
		winner := race.Trials[*race.Winner]
		a.printTrial(*winner.Commit, winner.Printed)
	}
	a.note("%s", strings.TrimSuffix(formatRace(race, lines), "\n"))
	if err := a.report(race, ""); err != nil {
		return err
	}
	if race.Winner == nil {
		a.note("ramet: none succeeded, and the branch is as it was. `ramet replay COMMIT` prints what one printed.")
		return exitCode(exitFailed)
	}
	return nil
}

func formatRace(race api.Race, lines []string) string {
	rows := [][]string{{"RESULT", "COMMIT", "EXIT", "RAN", "COMMAND"}}
	for i, trial := range race.Trials {
		command := clip(lines[i], commandWidth)
		var result string
		switch {
		case trial.Error != nil:
			result = "error"
			command += ": " + escape(trial.Error.Message)
		case race.Winner != nil && *race.Winner == i:
			result = "won"
		case trial.Cancelled:
			result = "killed"
		case *trial.Commit.ExitCode != 0:
			result = "failed"
		default:
			result = "lost"
		}
		var commit, exit, ran string
		if trial.Commit != nil {
			commit = shortID(trial.Commit.ID)
			exit, ran = formatOutcome(trial.Commit.Outcome)
		}
		rows = append(rows, []string{result, commit, exit, ran, command})
	}
	return columns(rows)
}

// dryRun runs `exec --dry-run`: it prints the command's output and its diff, and exits as it did.
func (a *app) dryRun(ctx context.Context, client *ramet.Client, branch string, req api.ExecRequest, allowNetwork bool) error {
	run, err := client.DryRun(ctx, branch, req, ramet.AllowNetwork(allowNetwork))
	if err != nil {
		return err
	}
	if run.Stdout != "" && !a.json && !strings.HasSuffix(run.Stdout, "\n") {
		// The diff follows, and must start on a line of its own.
		run.Stdout += "\n"
	}
	a.printTrial(run.Commit, run.Printed)
	exit, _ := formatOutcome(run.Commit.Outcome)
	a.note("ramet: the dry run exited with %s and changed %s. The branch is as it was, and the run is commit %s.",
		exit, formatCount(len(run.Diff.Files), "file", "files"), shortID(run.Commit.ID))
	if err := a.reportDiff(run, run.Diff); err != nil {
		return err
	}
	return exitCode(*run.Commit.ExitCode)
}

// printTrial prints a trial's output, unless the JSON result holds it, and its refused connections.
func (a *app) printTrial(commit api.Commit, output api.Printed) {
	if !a.json {
		if output.Truncated {
			a.note("ramet: this is the end of the output, and `ramet replay %s` prints all", shortID(commit.ID))
		}
		// If standard output is broken, the report that follows fails too, and returns the error.
		_, _ = io.WriteString(a.stdout, output.Stdout)
		_, _ = io.WriteString(a.stderr, output.Stderr)
	}
	for _, conn := range commit.Connections {
		if !conn.Allowed {
			a.noteRefusal(cmp.Or(conn.Name, conn.Address), conn.Reason)
		}
	}
}
