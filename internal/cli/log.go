package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

func (a *app) logCommand() *cobra.Command {
	var asGraph bool
	var kind api.Kind
	cmd := &cobra.Command{
		Use:   "log REF",
		Short: "List the commits from the root to a ref",
		Args:  operands("REF"),
		RunE: withClient(func(ctx context.Context, c *ramet.Client, args []string) error {
			if !asGraph {
				return a.listCommits(c.GetCommits(ctx, args[0], kind))
			}
			if kind != "" {
				return invalid("--kind does not go with --graph").WithHint("A graph shows every commit. Leave one of the two out.")
			}
			graph, err := c.GetGraph(ctx, args[0])
			if err != nil {
				return err
			}
			return a.report(graph.Commits, a.style.graph(graph, commandWidth))
		}),
	}
	cmd.Flags().BoolVar(&asGraph, "graph", false, "draw all that grew from the same spawn, with forks and restores")
	cmd.Flags().Func("kind", "list only commits of this `KIND`: spawn, exec, files, desktop, resize, boot, hibernate, manual, checkpoint or rollback",
		into(&kind, parseChoice(api.KindSpawn, api.KindExec, api.KindHibernate, api.KindManual, api.KindBoot, api.KindFiles, api.KindDesktop, api.KindResize, api.KindCheckpoint, api.KindRollback)))
	return cmd
}

func (a *app) findCommand() *cobra.Command {
	var ref ramet.Ref
	cmd := subcommand("find K=V...", "List the commits that have some metadata", func(ctx context.Context, c *ramet.Client, args []string) error {
		var metadata map[string]string
		for _, pair := range args {
			if err := intoPairs(&metadata)(pair); err != nil {
				return fmt.Errorf("%q is %w", pair, err)
			}
		}
		if len(metadata) < len(args) {
			return invalid("a key is given twice").WithHint("A commit has one value for each key.")
		}
		return a.listCommits(c.FindCommits(ctx, ref, metadata))
	})
	cmd.Flags().Func("in", "look only from the root to this `REF`", into(&ref, func(s string) (ramet.Ref, error) { return parseName(s) }))
	return cmd
}

func (a *app) listCommits(commits []api.Commit, err error) error {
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

// did gives a commit's command, or else its kind and message, cut to width.
func (p palette) did(c api.Commit, width int) string {
	text := c.Command
	if c.Kind != api.KindExec {
		text = strings.TrimSpace("(" + string(c.Kind) + ") " + c.Message)
	}
	switch {
	case c.RolledBack:
		return p.faint.Render(clip("(undone) "+text, width))
	case c.Kind == api.KindExec:
		return clip(text, width)
	}
	return p.faint.Render(clip(text, width))
}

// commitRow describes a commit, with its command cut to width.
func (p palette) commitRow(c api.Commit, width int) []string {
	exit, ran := formatOutcome(c.Outcome)
	if c.ExitCode != nil && *c.ExitCode != 0 {
		exit = p.bad.Render(exit)
	}
	var marks []string
	if c.DiskOnly {
		marks = append(marks, p.faint.Render("disk only"))
	}
	if len(c.Tags) > 0 {
		marks = append(marks, p.warn.Render("tag: "+escape(strings.Join(c.Tags, ", "))))
	}
	return []string{p.id.Render(shortID(c.ID)), p.did(c, width), exit, ran, formatMillis(c.PauseMS), formatStored(c), strings.Join(marks, "  ")}
}
