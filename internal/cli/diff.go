package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

func (a *app) diffCommand() *cobra.Command {
	var opts api.DiffOptions
	cmd := subcommand("diff REF [LATER_REF]", "Show the files and processes that the last step changed, or that differ between two commits", func(ctx context.Context, c *ramet.Client, args []string) error {
		if len(args) == 2 {
			opts.From = args[0]
		}
		d, err := c.Diff(ctx, args[len(args)-1], opts)
		if err != nil {
			return err
		}
		return a.report(d, a.formatDiff(d))
	})
	cmd.Example = "  ramet diff dev             # what its last step did\n  ramet diff dev~5 other --path /srv"
	cmd.Flags().Func("path", "show only the files at this `PATH`, or under it", into(&opts.Path, parseText))
	cmd.Flags().BoolVar(&opts.Stat, "stat", false, "list the changes without their patches")
	return cmd
}

func (a *app) blameCommand() *cobra.Command {
	var patches bool
	cmd := fileCommand("blame REF:PATH", "List the commands that changed a file", func(ctx context.Context, c *ramet.Client, at place, _ []string) error {
		blame, err := c.Blame(ctx, at.branch, at.path)
		if err != nil {
			return err
		}
		a.warn(blame.Warnings...)
		rows := [][]string{a.style.header([]string{"COMMIT", "CREATED", "CHANGE", "COMMAND"})}
		for _, e := range blame.Items {
			rows = append(rows, []string{a.style.id.Render(shortID(e.Commit.ID)), formatTime(e.Commit.CreatedAt), string(e.Change), a.style.did(e.Commit, commandWidth)})
		}
		lines := strings.SplitAfter(columns(rows), "\n")
		for i, e := range blame.Items {
			if patches {
				lines[i+1] += a.formatPatch(e.Patch)
			}
		}
		return a.report(blame, strings.Join(lines, ""))
	})
	cmd.Flags().BoolVarP(&patches, "patch", "p", false, "show each change too")
	return cmd
}

func (a *app) warn(warnings ...string) {
	for _, warning := range warnings {
		a.note("ramet: warning: %s", escape(warning))
	}
}

// formatDiff gives a line for each change and then the patches.
// It writes the warnings.
func (a *app) formatDiff(d api.Diff) string {
	if a.warn(d.Warnings...); d.Truncated {
		a.warn("some files are left out: ask for one folder at a time, with `ramet diff --path`")
	}
	var rows [][]string
	var patches strings.Builder
	for _, f := range d.Files {
		name := escape(f.Path)
		if cmp.Or(f.After, f.Before).Type == api.FileFolder {
			name = strings.TrimSuffix(name, "/") + "/"
		}
		if details := describeChange(f); details != "" {
			name += a.style.faint.Render(" (" + escape(details) + ")")
		}
		rows = append(rows, []string{string(f.Change), name})
		patches.WriteString(a.formatPatch(f.Patch))
	}
	for i, processes := range [][]api.Process{d.Started, d.Ended} {
		for _, p := range processes {
			rows = append(rows, []string{[]string{"started", "ended"}[i], fmt.Sprintf("process %d: %s", p.PID, escape(p.Command))})
		}
	}
	if patches.Len() == 0 {
		return columns(rows)
	}
	return columns(rows) + "\n" + patches.String()
}

// describeChange says what no patch does.
func describeChange(f api.FileChange) string {
	var details []string
	differs := func(what string, of func(*api.File) string) {
		if f.Before != nil && f.After != nil && of(f.Before) != of(f.After) {
			details = append(details, fmt.Sprintf("%s %s to %s", what, cmp.Or(of(f.Before), "none"), cmp.Or(of(f.After), "none")))
		}
	}
	differs("type", func(f *api.File) string { return string(f.Type) })
	differs("mode", func(f *api.File) string { return fmt.Sprintf("%04o", f.Mode) })
	differs("owner", func(f *api.File) string { return fmt.Sprintf("%d:%d", f.UID, f.GID) })
	differs("target", func(f *api.File) string { return f.Target })
	latest := cmp.Or(f.After, f.Before)
	if latest.Target != "" && f.Change != api.ChangeChanged {
		details = append(details, "to "+latest.Target)
	}
	if f.Omitted != "" {
		details = append(details, string(f.Omitted), formatSize(latest.Size))
	}
	return strings.Join(details, ", ")
}

// formatPatch changes nothing unless a terminal is to show it.
func (a *app) formatPatch(patch string) string {
	if !isTerminal(a.stdout) {
		return patch
	}
	var out strings.Builder
	for line := range strings.Lines(patch) {
		cells := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		for i, cell := range cells {
			switch cells[i] = escape(cell); line[0] {
			case '+':
				cells[i] = a.style.good.Render(cells[i])
			case '-':
				cells[i] = a.style.bad.Render(cells[i])
			case '@':
				cells[i] = a.style.id.Render(cells[i])
			}
		}
		out.WriteString(strings.Join(cells, "\t") + "\n")
	}
	return out.String()
}
