package cli

import (
	"context"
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
				return a.listCommits(ctx, c, args[0], kind)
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
	cmd.Flags().Func("kind", "list only commits of this `KIND`: spawn, exec, hibernate, manual or boot",
		into(&kind, parseChoice(api.KindSpawn, api.KindExec, api.KindHibernate, api.KindManual, api.KindBoot, api.KindFiles, api.KindResize)))
	return cmd
}

func (a *app) listCommits(ctx context.Context, c *ramet.Client, ref string, kind api.Kind) error {
	commits, err := c.GetCommits(ctx, ref, kind)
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

// commitRow describes a commit, with its command cut to width.
func (p palette) commitRow(c api.Commit, width int) []string {
	what := clip(c.Command, width)
	if c.Kind != api.KindExec {
		what = p.faint.Render(clip(strings.TrimSpace("("+string(c.Kind)+") "+c.Message), width))
	}
	exit, ran := formatOutcome(c.Outcome)
	if c.ExitCode != nil && *c.ExitCode != 0 {
		exit = p.bad.Render(exit)
	}
	var tags string
	if len(c.Tags) > 0 {
		tags = p.warn.Render("tag: " + escape(strings.Join(c.Tags, ", ")))
	}
	return []string{p.id.Render(shortID(c.ID)), what, exit, ran, formatMillis(c.PauseMS), formatStored(c), tags}
}
