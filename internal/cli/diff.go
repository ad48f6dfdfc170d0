package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/charmbracelet/lipgloss"
	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

const diffHelp = `With one ref it compares REF~1 with REF. Only a sleep, a checkpoint or a
rollback that you name by its id is compared with its parent instead. With two
refs it compares any two commits. Neither commit may have expired, and no branch
is woken.

It lists the files that were added, changed or removed, on the disk, in volumes
and on tmpfs, and the processes that started or ended. Unified diffs follow,
which "git apply" takes. They hold only text, so modes, symlinks, folders and
empty files appear in the list alone.

- A file has changed if its content, target, type, mode or owner has. Times and
  extended attributes do not count. A move is a removal and an addition.
- A process is shown with its arguments at the instant of the commit, so one
  that a shell has only just started may still show the shell's.
- --path narrows the files but not the processes. The limits on a diff's size
  then count only what is at that path.
- Other mounts, such as /proc and /dev, are left out. A --path on one of them
  gives a warning.
- The CA certificates that Ramet adds to a guest are left out, and so is the
  name that it writes into /etc/hostname and /etc/hosts.

With --json it prints the diff.`

func (a *app) diffCommand() *cobra.Command {
	var opts api.DiffOptions
	cmd := &cobra.Command{
		Use:   "diff REF [LATER_REF]",
		Short: "Show the files and processes that the last step changed, or that differ between two commits",
		Long:  diffHelp,
		Example: `  ramet diff dev                     # what the last step did
  ramet diff dev~2                   # what the third-last step did
  ramet diff dev~5 other --path /srv`,
		Args: operandsInUsage,
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
			if len(args) == 2 {
				opts.From = args[0]
			}
			diff, err := client.Diff(ctx, args[len(args)-1], opts)
			if err != nil {
				return err
			}
			return a.reportDiff(diff, diff)
		}),
	}
	cmd.Flags().Func("path", "show only the files at this `PATH`, or under it", into(&opts.Path, parseText))
	cmd.Flags().BoolVar(&opts.Stat, "stat", false, "list the changes without their patches")
	return cmd
}

const blameHelp = `It lists every change, oldest first, also of a file that came and went. It
follows symlinks as they are at REF, and refuses a file on any mount but the
disk, a volume or a tmpfs.

- A file of the image counts as added by the spawn, or by the oldest commit that
  has not expired.
- Commands that were rolled back are left out.
- What a background process writes is put down to the next commit.
- A change that a sleep or a checkpoint holds is put down to the command that
  was running then, once that command has ended.
- Where commands overlapped, it names the first to end after the change, and a
  warning names another that was running.

For a file on the disk it looks at about two commits for each change. For a file
on tmpfs, or one that a process has mapped for sharing, it has to look at every
commit, which is slower.

With --json it prints the blame.`

func (a *app) blameCommand() *cobra.Command {
	var withPatches bool
	cmd := &cobra.Command{
		Use:     "blame REF:PATH",
		Short:   "List the commands that changed a file",
		Long:    blameHelp,
		Example: "  ramet blame dev:/srv/app.py -p",
	}
	cmd.Flags().BoolVarP(&withPatches, "patch", "p", false, "show each change too")
	return fileCommand(cmd, func(ctx context.Context, client *ramet.Client, at location, _ []string) error {
		blame, err := client.Blame(ctx, at.ref, at.path)
		if err != nil {
			return err
		}
		a.warn(blame.Warnings...)
		return a.report(blame, a.formatBlame(blame, withPatches))
	})
}

func (a *app) formatBlame(blame api.Blame, withPatches bool) string {
	rows := [][]string{a.style.header([]string{"COMMIT", "CREATED", "CHANGE", "COMMAND"})}
	for _, entry := range blame.Items {
		rows = append(rows, []string{
			a.style.commitID(entry.Commit), formatTime(entry.Commit.CreatedAt), string(entry.Change),
			a.style.commitTitle(entry.Commit, commandWidth),
		})
	}
	if !withPatches {
		return columns(rows)
	}
	// The rows are aligned as one table first, and then each patch goes below its row.
	lines := strings.SplitAfter(columns(rows), "\n")
	for i, entry := range blame.Items {
		lines[i+1] += a.formatPatch(entry.Patch)
	}
	return strings.Join(lines, "")
}

// reportDiff prints a diff's warnings, and then the diff as text, or with --json the value.
func (a *app) reportDiff(value any, diff api.Diff) error {
	a.warn(diff.Warnings...)
	if diff.Truncated {
		a.warn("some files are left out: ask for one folder at a time, with `ramet diff --path`")
	}
	return a.report(value, a.formatDiff(diff))
}

// formatDiff returns a line for each file and each process, and then the patches.
func (a *app) formatDiff(diff api.Diff) string {
	var rows [][]string
	var patches strings.Builder
	for _, change := range diff.Files {
		name := escape(change.Path)
		if latestFile(change).Type == api.FileFolder {
			name = strings.TrimSuffix(name, "/") + "/"
		}
		if details := describeChange(change); details != "" {
			name += a.style.faint.Render(" (" + escape(details) + ")")
		}
		rows = append(rows, []string{string(change.Change), name})
		patches.WriteString(a.formatPatch(change.Patch))
	}
	for _, process := range diff.Started {
		rows = append(rows, []string{"started", formatProcess(process)})
	}
	for _, process := range diff.Ended {
		rows = append(rows, []string{"ended", formatProcess(process)})
	}
	if patches.Len() == 0 {
		return columns(rows)
	}
	return columns(rows) + "\n" + patches.String()
}

func formatProcess(process api.Process) string {
	return fmt.Sprintf("process %d: %s", process.PID, escape(process.Command))
}

// latestFile returns the file as it is after a change, or as it was before if it was removed.
func latestFile(change api.FileChange) *api.File { return cmp.Or(change.After, change.Before) }

// describeChange returns the parts of a change that a patch cannot show, such as a new mode.
func describeChange(change api.FileChange) string {
	var details []string
	if before, after := change.Before, change.After; before != nil && after != nil {
		compare := func(what, from, to string) {
			if from != to {
				details = append(details, fmt.Sprintf("%s %s to %s", what, cmp.Or(from, "none"), cmp.Or(to, "none")))
			}
		}
		compare("type", string(before.Type), string(after.Type))
		compare("mode", formatMode(*before), formatMode(*after))
		compare("owner", formatOwner(*before), formatOwner(*after))
		compare("target", before.Target, after.Target)
	}
	latest := latestFile(change)
	if latest.Target != "" && change.Change != api.ChangeChanged {
		details = append(details, "to "+latest.Target)
	}
	if change.Omitted != "" {
		details = append(details, string(change.Omitted), formatSize(latest.Size))
	}
	return strings.Join(details, ", ")
}

// formatPatch colours and escapes a patch for a terminal. For any other output it returns the patch
// as it is, so that `git apply` takes it.
func (a *app) formatPatch(patch string) string {
	if !isTerminal(a.stdout) {
		return patch
	}
	styles := map[byte]lipgloss.Style{'+': a.style.good, '-': a.style.bad, '@': a.style.id}
	var out strings.Builder
	for line := range strings.Lines(patch) {
		style, styled := styles[line[0]]
		// Tabs must stay tabs, so only the text between them is escaped and styled.
		parts := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		for i, part := range parts {
			parts[i] = escape(part)
			if styled {
				parts[i] = style.Render(parts[i])
			}
		}
		out.WriteString(strings.Join(parts, "\t") + "\n")
	}
	return out.String()
}
