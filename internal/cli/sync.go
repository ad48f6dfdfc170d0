package cli

import (
	"context"
	"fmt"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

const syncHelp = `FROM and TO are folders, and exactly one is BRANCH:PATH. What is in FROM goes
into TO, which is made if it is missing. Only what changed is sent: files,
folders, symlinks, modes and removals. A pass that changes the machine makes one
commit, and its files belong to the image's user.

It follows .gitignore files, and always leaves out .git. It removes from TO only
what an earlier sync has seen on both sides, and nothing if FROM is empty.

A change that was made in TO is never lost. If FROM has changed the same path,
that is a conflict: the sync names it, carries the rest, and exits with 1. To
take FROM's version, run it again with --overwrite PATH. To keep TO's version,
swap FROM and TO, and give --overwrite PATH.

With --watch it makes another pass whenever FROM changes, until Ctrl-C, and then
exits with 1 if the last pass had a conflict. A watch lets an idle machine
sleep. A change on this computer wakes the machine, and a watch of the machine's
folder goes on when something else wakes it.

With --json it prints the result, or with --watch a line for each pass.`

func (a *app) syncCommand() *cobra.Command {
	var opts ramet.SyncOptions
	cmd := &cobra.Command{
		Use:   "sync FROM TO",
		Short: "Carry a folder's changes into a machine, or out of it",
		Long:  syncHelp,
		Example: `  ramet sync . dev:/srv/app --watch
  ramet sync dev:/srv/app .
  ramet sync . dev:/srv/app --overwrite src/main.py`,
		Args: exactOperandsInUsage,
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
			from, to := parseLocation(args[0]), parseLocation(args[1])
			if (from.ref == "") == (to.ref == "") {
				return invalid("exactly one side must be BRANCH:PATH").
					WithHint("Write one as dev:/srv. Start a local path that has a colon with ./.")
			}
			return a.runSync(ctx, client, from, to, opts)
		}),
	}
	cmd.Flags().BoolVarP(&opts.Watch, "watch", "w", false, "make another pass whenever FROM changes")
	cmd.Flags().StringArrayVar(&opts.Overwrite, "overwrite", nil,
		"replace TO's changes at and under this `PATH` in the folder, or with . all of them")
	return withMetaFlag(cmd)
}

func (a *app) runSync(ctx context.Context, client *ramet.Client, from, to location, opts ramet.SyncOptions) error {
	// A signal ends the call but not the process, which may have a temporary file to remove. A second
	// signal ends the process.
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)

	report := &syncReport{app: a, progress: a.newProgress()}
	opts.Progress = report.show
	var result api.SyncResult
	var err error
	if to.ref != "" {
		result, err = client.SyncTo(ctx, to.ref, from.path, to.path, opts)
	} else {
		result, err = client.SyncFrom(ctx, from.ref, from.path, to.path, opts)
	}
	report.progress.clear()
	switch {
	case err == nil:
		if err := a.report(result, report.describe(result)); err != nil {
			return err
		}
	case ctx.Err() == nil:
		return err
	case report.passes == 0:
		a.note("The sync was interrupted. Run it again to finish.")
		return exitOnSignal(syscall.SIGINT)
	}
	if report.incomplete {
		return exitCode(exitFailed)
	}
	return nil
}

// syncReport prints what the passes of one sync do.
type syncReport struct {
	app      *app
	progress *progress
	passes   int
	// leftAlone is the text about what the last pass did not carry, which the next does not repeat.
	leftAlone string
	// incomplete says that the last pass had a conflict or a failure.
	incomplete bool
}

func (r *syncReport) show(p api.SyncProgress) {
	if p.Task != nil {
		r.progress.show(*p.Task)
	}
	if p.Pass == nil {
		return
	}
	r.progress.clear()
	line := r.describe(*p.Pass)
	// A watch goes on even if its lines cannot be written.
	if r.app.json {
		_ = jsonLines(r.app.stdout).Encode(p.Pass)
	} else if r.passes == 1 || p.Pass.Written+p.Pass.Removed > 0 {
		_, _ = fmt.Fprint(r.app.stdout, line)
	}
}

// describe notes what a pass has left alone, and returns the line that sums it up.
func (r *syncReport) describe(result api.SyncResult) string {
	r.passes++
	r.incomplete = len(result.Conflicts)+len(result.Failures) > 0
	if text := formatLeftAlone(result); text != r.leftAlone {
		r.leftAlone = text
		for line := range strings.Lines(text) {
			r.app.note("%s", strings.TrimSuffix(line, "\n"))
		}
	}
	line := fmt.Sprintf("%d written (%s), %d removed", result.Written, formatSize(result.Bytes), result.Removed)
	if len(result.Conflicts) > 0 {
		line += ", " + formatCount(len(result.Conflicts), "conflict", "conflicts")
	}
	if len(result.Failures) > 0 {
		line += ", " + formatCount(len(result.Failures), "failure", "failures")
	}
	if result.Commit != nil {
		line += ", commit " + result.Commit.ID
	}
	return line + "\n"
}

// maxKeptNames is how many of the paths that changed only in TO are named.
const maxKeptNames = 5

func formatLeftAlone(result api.SyncResult) string {
	var lines []string
	for _, path := range result.Kept[:min(len(result.Kept), maxKeptNames)] {
		lines = append(lines, fmt.Sprintf("kept: %s: it changed only on the receiving side\n", escape(path)))
	}
	if more := len(result.Kept) - maxKeptNames; more > 0 {
		lines = append(lines, fmt.Sprintf("kept: %d more, which --json lists\n", more))
	}
	for _, p := range result.Failures {
		lines = append(lines, fmt.Sprintf("failed: %s: %s\n", escape(p.Path), escape(p.Reason)))
	}
	for _, p := range result.Conflicts {
		lines = append(lines, fmt.Sprintf("conflict: %s: %s\n", escape(p.Path), escape(p.Reason)))
	}
	if len(result.Conflicts) > 0 {
		lines = append(lines, "To take the sender's version, add --overwrite PATH. To keep the other, also swap the two folders.\n")
	}
	return strings.Join(lines, "")
}
