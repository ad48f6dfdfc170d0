package cli

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// place is BRANCH:PATH, or a local path if it has no branch.
type place struct{ branch, path string }

func parsePlace(s string) place {
	branch, path, found := strings.Cut(s, ":")
	switch {
	case !found || strings.HasPrefix(s, "/") || strings.HasPrefix(s, "."):
		return place{path: s}
	case path == "":
		path = "."
	}
	return place{strings.TrimSpace(branch), path}
}

// paths is operands that leaves the arguments as they are, since a name may end in a space.
func paths(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		return operands(names...)(cmd, append([]string{}, args...))
	}
}

// fileCommand makes a command whose first argument is BRANCH:PATH.
func fileCommand(use, short string, run func(ctx context.Context, c *ramet.Client, at place, more []string) error, aliases ...string) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short, Aliases: aliases, Args: paths(strings.Fields(use)[1:]...),
		RunE: withClient(func(ctx context.Context, c *ramet.Client, args []string) error {
			at := parsePlace(args[0])
			if at.branch == "" {
				form := strings.Fields(use)[1]
				return invalid("%q is not %s", args[0], form).WithHint("Write %s, as in dev:/etc/hosts.", form)
			}
			return run(ctx, c, at, args[1:])
		}),
	}
}

// source is what a read is of: a living machine if the place names a branch, and otherwise a commit.
func (p place) source(ctx context.Context, c *ramet.Client) ramet.Ref {
	if _, err := c.GetBranch(ctx, p.branch); api.CodeOf(err) == api.CodeNotFound {
		return ramet.At(p.branch)
	}
	return p.branch
}

// withMeta gives a command that changes files the flag --meta.
func withMeta(cmd *cobra.Command) *cobra.Command {
	var metadata map[string]string
	metaFlag(cmd, &metadata)
	cmd.PreRun = func(cmd *cobra.Command, _ []string) { cmd.SetContext(ramet.WithMetadata(cmd.Context(), metadata)) }
	return cmd
}

func (a *app) printFile(content io.ReadCloser, err error) error {
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = io.Copy(a.stdout, content)
	return err
}

func (a *app) catCommand() *cobra.Command {
	return fileCommand("cat REF:PATH", "Print a file as a commit has it, without touching any branch", func(ctx context.Context, c *ramet.Client, at place, _ []string) error {
		return a.printFile(c.ReadFile(ctx, ramet.At(at.branch), at.path))
	})
}

func (a *app) reportCommit(c api.Commit, err error) error {
	if err != nil {
		return err
	}
	return a.report(c, "")
}

func (a *app) filesCommand() *cobra.Command {
	var recursive bool
	mode := ramet.KeepMode
	write := fileCommand("write BRANCH:PATH", "Replace a file with standard input, whole or not at all", func(ctx context.Context, c *ramet.Client, at place, _ []string) error {
		return a.reportCommit(c.WriteFile(ctx, at.branch, at.path, a.stdin, mode))
	})
	write.Flags().Func("mode", "give it this `MODE`, such as 755", into(&mode, parseMode))
	rm := fileCommand("rm BRANCH:PATH", "Remove a file or a folder", func(ctx context.Context, c *ramet.Client, at place, _ []string) error {
		return a.reportCommit(c.RemoveFile(ctx, at.branch, at.path, recursive))
	})
	rm.Flags().BoolVarP(&recursive, "recursive", "r", false, "remove a folder with all in it")
	return group("files", "List, read and change a machine's files, or read a commit's", withMeta(write), withMeta(rm),
		fileCommand("ls REF:PATH", "List a folder", func(ctx context.Context, c *ramet.Client, at place, _ []string) error {
			files, err := c.ListFiles(ctx, at.source(ctx, c), at.path)
			if err != nil {
				return err
			}
			return a.report(files, a.fileTable(files...))
		}),
		fileCommand("stat REF:PATH", "Describe a file, a folder or a symlink", func(ctx context.Context, c *ramet.Client, at place, _ []string) error {
			file, err := c.StatFile(ctx, at.source(ctx, c), at.path)
			if err != nil {
				return err
			}
			return a.report(file, a.fileTable(file))
		}),
		fileCommand("read REF:PATH", "Print a file", func(ctx context.Context, c *ramet.Client, at place, _ []string) error {
			return a.printFile(c.ReadFile(ctx, at.source(ctx, c), at.path))
		}, "cat"),
		withMeta(fileCommand("mkdir BRANCH:PATH", "Make a folder, and those above it", func(ctx context.Context, c *ramet.Client, at place, _ []string) error {
			return a.reportCommit(c.MakeFolder(ctx, at.branch, at.path))
		})),
		withMeta(fileCommand("mv BRANCH:PATH NEW_PATH", "Move a file or a folder", func(ctx context.Context, c *ramet.Client, at place, more []string) error {
			return a.reportCommit(c.MoveFile(ctx, at.branch, at.path, strings.TrimPrefix(more[0], at.branch+":")))
		}, "move")),
	)
}

func parseMode(s string) (fs.FileMode, error) {
	mode, err := strconv.ParseUint(strings.TrimSpace(s), 8, 12)
	if err != nil {
		return 0, invalid("not a mode").WithHint("Write it in octal, such as 644.")
	}
	return fs.FileMode(mode), nil
}

func (a *app) fileTable(files ...api.File) string {
	var rows [][]string
	for _, f := range files {
		if f.Target != "" {
			f.Name += " -> " + f.Target
		}
		rows = append(rows, []string{string(f.Type), fmt.Sprintf("%04o", f.Mode), fmt.Sprintf("%d:%d", f.UID, f.GID), formatSize(f.Size), formatTime(f.ModifiedAt), f.Name})
	}
	return a.style.table([]string{"TYPE", "MODE", "OWNER", "SIZE", "MODIFIED", "NAME"}, rows)
}

func (a *app) cpCommand() *cobra.Command {
	var keepOwners bool
	cmd := &cobra.Command{
		Use:   "cp FROM TO",
		Short: "Copy a file or a tree into a machine, as one commit, or out of it",
		Long: `Copy a file or a tree into a machine, as one commit, or out of it. One side is
BRANCH:PATH, and FROM may name any commit. The copy goes into TO if that is a
folder, and is otherwise named TO. FOLDER/. stands for a folder's content.`,
		Example: "  ramet cp ./app dev:/srv\n  ramet cp dev:/srv/app/dist/. ./out",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 2 {
				return invalid("cp takes one source, and got %d", len(args)-1).WithHint("Copy their folder, or each by itself.")
			}
			return paths("FROM", "TO")(cmd, args)
		},
		RunE: withClient(func(ctx context.Context, c *ramet.Client, args []string) error {
			switch from, to := parsePlace(args[0]), parsePlace(args[1]); {
			case from.path == "-" || to.path == "-":
				return invalid("cp takes no standard input or output").WithHint("Use `ramet files read` or `ramet files write`.")
			case from.branch != "" && to.branch != "":
				return invalid("both sides name a branch").WithHint("Copy through a local folder, or run cp in the machine. Start a local path that has a colon with ./.")
			case from.branch == to.branch:
				return invalid("exactly one side must be BRANCH:PATH").WithHint("Write one as dev:/srv.")
			case to.branch != "":
				return a.reportCommit(c.Upload(ctx, to.branch, from.path, to.path, keepOwners))
			default:
				return a.reportDone(c.Download(ctx, from.source(ctx, c), from.path, to.path, keepOwners))
			}
		}),
	}
	cmd.Flags().BoolVarP(&keepOwners, "archive", "a", false, "keep owners too; otherwise the copy is the image's user's, or yours")
	cmd.Flags().BoolP("recursive", "r", true, "has no effect, since folders are always copied")
	return withMeta(cmd)
}
