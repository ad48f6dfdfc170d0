package cli

import (
	"context"
	"io"
	"os"

	"github.com/spf13/cobra"

	ramet "github.com/ramet-vm/ramet/sdk/go"
)

const exportHelp = `The file also holds the commits' tags, and the branch's name, labels, variables,
egress rules and idle time. It needs nothing else, so it includes the image.
Frames of output that are damaged give a warning, and a notice takes their
place.`

func (a *app) exportCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "export REF FILE",
		Short: "Write a commit, its ancestors and their output to one unencrypted file",
		Long:  exportHelp + "\n\n" + outputFileHelp,
		Example: `  ramet export dev dev.ramet
  ramet export dev - | ssh other ramet import -`,
		Args: operandsInUsage,
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
			return a.downloadAndReport(ctx, args[1], func(ctx context.Context) (io.ReadCloser, error) {
				return client.ExportHistory(ctx, args[0])
			})
		}),
	}
}

const importHelp = `It makes one branch of the whole line of commits, or nothing, and refuses a file
that was cut short or changed. A FILE of "-" is standard input.

- The name and the tags are kept where they are free.
- Commit ids are kept, unless the home already has one of them or the caller is
  a key of an untrusted org.
- Retention, expiry, published ports, events and the list of ended execs are
  left behind. Expired commits stay expired.
- The machine wakes only on a host like the one that made it. Elsewhere, use
  "ramet fork --cold".

It prints the branch's id, or with --json the branch.`

func (a *app) importCommand() *cobra.Command {
	var branchName string
	cmd := &cobra.Command{
		Use:     "import FILE",
		Short:   "Make a hibernated branch from an exported file",
		Long:    importHelp,
		Example: "  ramet import dev.ramet --name copy",
		Args:    operandsInUsage,
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
			file, err := a.openInput(args[0], "ramet export")
			if err != nil {
				return err
			}
			defer file.Close()
			branch, err := client.ImportHistory(ctx, file, branchName)
			if err != nil {
				return err
			}
			if branch.Name == "" {
				a.note("The branch has no name: it had none, or that one is taken.")
			}
			return a.report(branch, branch.ID+"\n")
		}),
	}
	cmd.Flags().Func("name", "give the branch a `NAME` (default the name that it had, if that is free)",
		into(&branchName, parseName))
	return cmd
}

// openInput opens a file that the command writer made. A path of "-" is standard input.
func (a *app) openInput(path, writer string) (io.ReadCloser, error) {
	const hint = "Name a file from `%s`, or pipe one to -."
	switch {
	case isFolder(path):
		return nil, invalid("%s is a folder", path).WithHint(hint, writer)
	case path == "-" && isTerminal(a.stdin):
		return nil, invalid("standard input is a terminal").WithHint(hint, writer)
	case path == "-":
		return io.NopCloser(a.stdin), nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, invalid("%v", err).WithHint(hint, writer)
	}
	return file, nil
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
