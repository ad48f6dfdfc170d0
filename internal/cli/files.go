package cli

import (
	"cmp"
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

// location is an argument of the form REF:PATH. If ref is empty, path is on this computer.
type location struct{ ref, path string }

// parseLocation takes an argument for a local path if it has no colon, or starts with / or a dot.
func parseLocation(arg string) location {
	ref, path, found := strings.Cut(arg, ":")
	if !found || strings.HasPrefix(arg, "/") || strings.HasPrefix(arg, ".") {
		return location{path: arg}
	}
	return location{ref: strings.TrimSpace(ref), path: cmp.Or(path, ".")}
}

// source returns what a read of the location is to read: the live machine if its ref names a branch,
// and otherwise the commit that the ref names.
func (l location) source(ctx context.Context, client *ramet.Client) ramet.Ref {
	if _, err := client.GetBranch(ctx, l.ref); api.CodeOf(err) == api.CodeNotFound {
		return ramet.At(l.ref)
	}
	return l.ref
}

// fileFunc is the body of a command whose first argument is REF:PATH. rest has the other arguments.
type fileFunc func(ctx context.Context, client *ramet.Client, at location, rest []string) error

// fileCommand gives cmd its Args and RunE, and returns it.
func fileCommand(cmd *cobra.Command, run fileFunc) *cobra.Command {
	cmd.Args = exactOperandsInUsage
	cmd.RunE = withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
		at := parseLocation(args[0])
		if at.ref == "" {
			form := operandNames(cmd)[0]
			return invalid("%q is not %s", args[0], form).WithHint("Write %s, as in dev:/etc/hosts.", form)
		}
		return run(ctx, client, at, args[1:])
	})
	return cmd
}

// withMetaFlag adds --meta to a command that changes files, and returns the command. The SDK's file
// calls take their metadata from the context.
func withMetaFlag(cmd *cobra.Command) *cobra.Command {
	var metadata map[string]string
	metaFlag(cmd, &metadata)
	cmd.PreRun = func(cmd *cobra.Command, _ []string) { cmd.SetContext(ramet.WithMetadata(cmd.Context(), metadata)) }
	return cmd
}

const catHelp = `A throwaway copy of the commit's machine does the reading, so it sees tmpfs and
writes that were never synced. The copy has no network, and its programs are
stopped before it starts, so even the log of a busy server is exactly as the
commit has it.

If this host cannot load the commit's memory, the commit's disk is booted
instead. A warning then says that unsynced writes, tmpfs and processes are
missing.`

func (a *app) catCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "cat REF:PATH",
		Short:   "Print a file as a commit has it, without touching any branch",
		Long:    catHelp,
		Example: "  ramet cat dev~1:/srv/app.py",
	}
	return fileCommand(cmd, func(ctx context.Context, client *ramet.Client, at location, _ []string) error {
		return a.printFile(ctx, client, ramet.At(at.ref), at.path)
	})
}

func (a *app) printFile(ctx context.Context, client *ramet.Client, source ramet.Ref, path string) error {
	content, err := client.ReadFile(ctx, source, path)
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = io.Copy(a.stdout, content)
	return err
}

const filesHelp = `A path is any bytes that Linux allows. A relative path starts where commands do,
and a leading ~/ is the home of the image's user. These commands run with root's
rights, and what they make belongs to the image's user. Each change is one
commit of kind files, which --json prints.

Given a branch, they wake it and use its machine as it is now. ls, stat and read
also take any other ref, and then read that commit as "ramet cat" does. Write
BRANCH~0 for a branch's last commit.

A transfer counts as use, so it wakes a branch that is suspended meanwhile. If
the branch is hibernated meanwhile, the transfer fails with the code
interrupted.`

func (a *app) filesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "files",
		Short: "List, read and change a machine's files, or read a commit's",
		Long:  filesHelp,
		Example: `  echo 8080 | ramet files write dev:/srv/app/port
  ramet files ls dev:/srv/app`,
	}
	return parentCommand(cmd,
		a.filesListCommand(),
		a.filesStatCommand(),
		a.filesReadCommand(),
		withMetaFlag(a.filesWriteCommand()),
		withMetaFlag(a.filesMkdirCommand()),
		withMetaFlag(a.filesMoveCommand()),
		withMetaFlag(a.filesRemoveCommand()),
	)
}

func (a *app) filesListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "ls REF:PATH", Short: "List a folder", Long: "With --json it prints a list of files."}
	return fileCommand(cmd, func(ctx context.Context, client *ramet.Client, at location, _ []string) error {
		files, err := client.ListFiles(ctx, at.source(ctx, client), at.path)
		if err != nil {
			return err
		}
		return a.report(files, a.fileTable(files...))
	})
}

func (a *app) filesStatCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "stat REF:PATH",
		Short: "Describe a file, a folder or a symlink",
		Long:  "It does not follow a symlink. With --json it prints the file's description.",
	}
	return fileCommand(cmd, func(ctx context.Context, client *ramet.Client, at location, _ []string) error {
		file, err := client.StatFile(ctx, at.source(ctx, client), at.path)
		if err != nil {
			return err
		}
		return a.report(file, a.fileTable(file))
	})
}

func (a *app) filesReadCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "read REF:PATH", Aliases: []string{"cat"}, Short: "Print a file"}
	return fileCommand(cmd, func(ctx context.Context, client *ramet.Client, at location, _ []string) error {
		return a.printFile(ctx, client, at.source(ctx, client), at.path)
	})
}

const filesWriteHelp = `It follows symlinks, and makes the folders above the file. A file that already
exists keeps its owner, and its mode unless you give --mode.

A transfer that is cut, or a fork in the middle of one, has the old content. So
do the file's other hard links, and a program that has it open. Only what cannot
be replaced is written in place: devices, files in /proc and /sys, and a file
that is a mount point.`

func (a *app) filesWriteCommand() *cobra.Command {
	mode := ramet.KeepMode
	cmd := &cobra.Command{
		Use:   "write BRANCH:PATH",
		Short: "Replace a file with standard input, whole or not at all",
		Long:  filesWriteHelp,
	}
	cmd.Flags().Func("mode", "give the file this `MODE`, such as 755", into(&mode, parseMode))
	return fileCommand(cmd, func(ctx context.Context, client *ramet.Client, at location, _ []string) error {
		return a.reportQuietly(client.WriteFile(ctx, at.ref, at.path, a.stdin, mode))
	})
}

func (a *app) filesMkdirCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "mkdir BRANCH:PATH", Short: "Make a folder, and the folders above it"}
	return fileCommand(cmd, func(ctx context.Context, client *ramet.Client, at location, _ []string) error {
		return a.reportQuietly(client.MakeFolder(ctx, at.ref, at.path))
	})
}

func (a *app) filesMoveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "mv BRANCH:PATH NEW_PATH",
		Aliases: []string{"move"},
		Short:   "Move a file or a folder",
		Long:    "If NEW_PATH is a folder, it is moved into that. It may be on any file system.",
	}
	return fileCommand(cmd, func(ctx context.Context, client *ramet.Client, at location, rest []string) error {
		// The user may repeat the branch in the second argument.
		newPath := strings.TrimPrefix(rest[0], at.ref+":")
		return a.reportQuietly(client.MoveFile(ctx, at.ref, at.path, newPath))
	})
}

func (a *app) filesRemoveCommand() *cobra.Command {
	var recursive bool
	cmd := &cobra.Command{
		Use:   "rm BRANCH:PATH",
		Short: "Remove a file or a folder",
		Long:  "Without -r, a folder must be empty.",
	}
	cmd.Flags().BoolVarP(&recursive, "recursive", "r", false, "remove a folder with everything in it")
	return fileCommand(cmd, func(ctx context.Context, client *ramet.Client, at location, _ []string) error {
		return a.reportQuietly(client.RemoveFile(ctx, at.ref, at.path, recursive))
	})
}

func parseMode(s string) (fs.FileMode, error) {
	// A mode has nine bits of permissions, and setuid, setgid and sticky.
	const modeBits = 12
	mode, err := strconv.ParseUint(strings.TrimSpace(s), 8, modeBits)
	if err != nil {
		return 0, invalid("not a mode").WithHint("Write it in octal, such as 644.")
	}
	return fs.FileMode(mode), nil
}

func formatMode(file api.File) string  { return fmt.Sprintf("%04o", file.Mode) }
func formatOwner(file api.File) string { return fmt.Sprintf("%d:%d", file.UID, file.GID) }

func (a *app) fileTable(files ...api.File) string {
	rows := rowsOf(files, func(file api.File) []string {
		name := file.Name
		if file.Target != "" {
			name += " -> " + file.Target
		}
		return []string{string(file.Type), formatMode(file), formatOwner(file), formatSize(file.Size), formatTime(file.ModifiedAt), name}
	})
	return a.style.table([]string{"TYPE", "MODE", "OWNER", "SIZE", "MODIFIED", "NAME"}, rows)
}

const cpHelp = `Exactly one side is BRANCH:PATH, and FROM may name any commit in place of a
branch. Start a local path that has a colon with "./". "ramet files --help"
describes paths in a machine.

The copy goes into TO if that is a folder. Otherwise it is named TO, and the
folders above it are made. "FOLDER/." stands for a folder's content.

It keeps modes, times, symlinks, hard links and holes, and with -a owners.
Blocks of zeros become holes too. Folders that already exist keep their own
settings. Extended attributes and sockets are left out. A copy into a machine
that is cut leaves the files that had arrived, and makes no commit.

Nothing that a guest sends is written outside the copy, and setuid bits, devices
and pipes are dropped on the way out. A guest's symlinks are copied as they are,
and may point anywhere.

With --json, a copy into a machine prints the commit.`

func (a *app) cpCommand() *cobra.Command {
	var keepOwners bool
	cmd := &cobra.Command{
		Use:   "cp FROM TO",
		Short: "Copy a file or a tree into a machine, as one commit, or out of it",
		Long:  cpHelp,
		Example: `  ramet cp ./app dev:/srv
  ramet cp dev:/srv/app/dist/. ./out`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 2 {
				return invalid("cp takes one source, and got %d", len(args)-1).
					WithHint("Copy their folder, or each by itself.")
			}
			return exactOperandsInUsage(cmd, args)
		},
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
			from, to := parseLocation(args[0]), parseLocation(args[1])
			switch {
			case from.path == "-" || to.path == "-":
				return invalid("cp takes no standard input or output").
					WithHint("Use `ramet files read` or `ramet files write`.")
			case from.ref != "" && to.ref != "":
				return invalid("both sides name a branch").
					WithHint("Copy through a local folder, or run cp in the machine. Start a local path that has a colon with ./.")
			case from.ref == "" && to.ref == "":
				return invalid("exactly one side must be BRANCH:PATH").WithHint("Write one as dev:/srv.")
			case to.ref != "":
				return a.reportQuietly(client.Upload(ctx, to.ref, from.path, to.path, keepOwners))
			default:
				return a.reportDone(client.Download(ctx, from.source(ctx, client), from.path, to.path, keepOwners))
			}
		}),
	}
	cmd.Flags().BoolVarP(&keepOwners, "archive", "a", false,
		"keep owners too; otherwise the copy belongs to the image's user, or to you")
	cmd.Flags().BoolP("recursive", "r", true, "has no effect, since folders are always copied")
	return withMetaFlag(cmd)
}
