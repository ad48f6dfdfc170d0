package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

const logHelp = `PAUSE is how long the machine stood still for a commit, and STORED is what the
commit added to the store. A command that was rolled back is marked "(undone)".
The kinds of commit are spawn, exec, files, desktop, resize, boot, hibernate,
manual, checkpoint and rollback.

With --json it prints a list of commits, in which parents come first.`

func (a *app) logCommand() *cobra.Command {
	var asGraph bool
	var kind api.Kind
	cmd := &cobra.Command{
		Use:   "log REF",
		Short: "List the commits from the root to a ref",
		Long:  logHelp,
		Example: `  ramet log dev --kind exec
  ramet log dev --graph`,
		Args: operandsInUsage,
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
			if !asGraph {
				return a.reportCommits(client.GetCommits(ctx, args[0], kind))
			}
			if kind != "" {
				return invalid("--kind does not go with --graph").
					WithHint("A graph shows every commit. Leave one of the two out.")
			}
			graph, err := client.GetGraph(ctx, args[0])
			if err != nil {
				return err
			}
			return a.report(graph.Commits, a.style.graph(graph, commandWidth))
		}),
	}
	parseKind := parseChoice(api.KindSpawn, api.KindExec, api.KindHibernate, api.KindManual, api.KindBoot,
		api.KindFiles, api.KindDesktop, api.KindBuild, api.KindResize, api.KindVolume, api.KindCheckpoint, api.KindRollback)
	cmd.Flags().BoolVar(&asGraph, "graph", false, "draw all that grew from the same spawn, with forks and restores")
	cmd.Flags().Func("kind", "list only commits of this `KIND`", into(&kind, parseKind))
	return cmd
}

const findHelp = `It lists the commits that have all of the pairs, oldest first. A commit gets its
metadata from --meta, which exec, race, commit, cp, the desktop's actions and
the files commands take. Without --in it searches the whole org, and also finds
dry runs and the losers of races.

With --json it prints a list of commits.`

func (a *app) findCommand() *cobra.Command {
	var within ramet.Ref
	cmd := &cobra.Command{
		Use:   "find K=V...",
		Short: "List the commits that have some metadata",
		Long:  findHelp,
		Example: `  ramet exec dev --meta tool_call=call_42 -- 'pip install flask'
  ramet find tool_call=call_42 --in dev`,
		Args: operandsInUsage,
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
			var metadata map[string]string
			addPair := intoPairs(&metadata)
			for _, pair := range args {
				if err := addPair(pair); err != nil {
					return fmt.Errorf("%q is %w", pair, err)
				}
			}
			if len(metadata) < len(args) {
				return invalid("a key is given twice").WithHint("A commit has one value for each key.")
			}
			return a.reportCommits(client.FindCommits(ctx, within, metadata))
		}),
	}
	parseRef := func(s string) (ramet.Ref, error) { return parseName(s) }
	cmd.Flags().Func("in", "look only from the root to this `REF`", into(&within, parseRef))
	return cmd
}

// reportCommits prints a table of commits, unless err is not nil.
func (a *app) reportCommits(commits []api.Commit, err error) error {
	if err != nil {
		return err
	}
	rows := [][]string{a.style.commitHeader()}
	for _, commit := range commits {
		rows = append(rows, a.style.commitRow(commit, commandWidth))
	}
	return a.report(commits, columns(rows))
}

func (p palette) commitHeader() []string {
	return p.header([]string{"COMMIT", "COMMAND", "EXIT", "RAN", "PAUSE", "STORED"})
}

// commitRow describes a commit, with its command cut to width. The last cell has no heading, and
// holds marks such as tags.
func (p palette) commitRow(commit api.Commit, width int) []string {
	exit, ran := formatOutcome(commit.Outcome)
	if commit.ExitCode != nil && *commit.ExitCode != 0 {
		exit = p.bad.Render(exit)
	}
	var marks []string
	if commit.DiskOnly {
		marks = append(marks, p.faint.Render("disk only"))
	}
	if len(commit.Tags) > 0 {
		marks = append(marks, p.warn.Render("tag: "+escape(strings.Join(commit.Tags, ", "))))
	}
	return []string{
		p.commitID(commit), p.commitTitle(commit, width), exit, ran,
		formatMillis(commit.PauseMS), formatStored(commit), strings.Join(marks, "  "),
	}
}

func (p palette) commitID(commit api.Commit) string { return p.id.Render(shortID(commit.ID)) }

// commitTitle returns a commit's command, or its kind and message if it has none, cut to width.
func (p palette) commitTitle(commit api.Commit, width int) string {
	text := commit.Command
	hasCommand := commit.Kind == api.KindExec || commit.Kind == api.KindBuild
	if !hasCommand {
		text = strings.TrimSpace("(" + string(commit.Kind) + ") " + commit.Message)
	}
	switch {
	case commit.RolledBack:
		return p.faint.Render(clip("(undone) "+text, width))
	case hasCommand:
		return clip(text, width)
	}
	return p.faint.Render(clip(text, width))
}

// formatStored returns the size that a commit added to the store, or "expired".
func formatStored(commit api.Commit) string {
	if commit.Expired {
		return "expired"
	}
	return formatSize(commit.StoredBytes)
}
