package cli

import (
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

const volumeHelp = `A volume is a named tree of files with numbered versions, for data sets, weights
and package caches. A machine that attaches one gets a copy of its own, which
takes no time or room. The machine's writes to that copy are part of its
commits, and nobody else sees them until "ramet volume save" makes them the
volume's next version. A volume keeps its last 10 versions.`

func (a *app) volumeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "volume",
		Short: "Keep trees of files that machines attach without a copy",
		Long:  volumeHelp,
		Example: `  ramet volume create weights ./model
  ramet spawn --name dev --volume weights:/model
  ramet volume save dev weights`,
	}
	return parentCommand(cmd,
		a.volumeCreateCommand(),
		listCommand(a, listing[api.Volume]{
			short:  "List the volumes",
			long:   "SIZE and SAVED are those of the latest version. With --json it prints a list of\nvolumes.",
			fetch:  (*ramet.Client).ListVolumes,
			header: []string{"NAME", "VERSION", "OLDEST", "SIZE", "SAVED"},
			row:    volumeRow,
		}),
		a.removeCommand("NAME", "Remove volumes, with all their versions",
			"The machines and commits that have them attached stay whole, and collection\nfrees the rest.", (*ramet.Client).RemoveVolume),
		a.volumeAttachCommand(),
		a.volumeSaveCommand(),
		a.volumeDetachCommand(),
	)
}

func volumeRow(v api.Volume) []string {
	oldest, latest := v.Versions[0], v.Versions[len(v.Versions)-1]
	return []string{v.Name, fmt.Sprint(latest.Version), fmt.Sprint(oldest.Version), formatSize(latest.Bytes), formatTime(latest.CreatedAt)}
}

const volumeCreateHelp = `The volume gets the content of FOLDER, with modes, times, symlinks and hard
links, or is empty without one. A throwaway machine writes the files, and an
upload that is cut leaves no volume.

It prints the volume's name, or with --json the volume.`

func (a *app) volumeCreateCommand() *cobra.Command {
	var keepOwners bool
	cmd := &cobra.Command{
		Use:   "create NAME [FOLDER]",
		Short: "Make a volume, empty or from a local folder",
		Long:  volumeCreateHelp,
		Args:  exactOperandsInUsage,
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) (err error) {
			var volume api.Volume
			name := strings.TrimSpace(args[0])
			if len(args) == 1 {
				volume, err = client.CreateVolume(ctx, name, nil, false)
			} else {
				volume, err = a.uploadVolume(ctx, client, name, args[1], keepOwners)
			}
			if err != nil {
				return err
			}
			return a.report(volume, volume.Name+"\n")
		}),
	}
	cmd.Flags().BoolVarP(&keepOwners, "archive", "a", false, "keep the files' owners; otherwise they belong to root")
	return cmd
}

// uploadVolume makes a volume from a folder and, if that is slow, shows how far it has come.
func (a *app) uploadVolume(ctx context.Context, client *ramet.Client, name, folder string, keepOwners bool) (api.Volume, error) {
	var sent atomic.Int64
	watching, stop := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() { a.watchUpload(watching, client, folder, &sent) })
	defer watcher.Wait()
	defer stop()
	return client.UploadVolume(ctx, name, folder, keepOwners, sent.Store)
}

// watchUpload shows the share of a folder that has been sent, until ctx ends. While the daemon prepares an
// image, which the first volume of a host waits for, it shows that instead.
func (a *app) watchUpload(ctx context.Context, client *ramet.Client, folder string, sent *atomic.Int64) {
	p := a.newProgress()
	defer p.clear()
	total := tarSize(ctx, folder)
	var shown int64
	for wait := progressDelay; ; wait = progressInterval {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		before := shown
		shown = sent.Load()
		// The step changes only with each tenth, since it takes a line unless there is a terminal.
		percent := min(100*shown/total, 99)
		task := api.Task{Step: fmt.Sprintf("storing %s: %d%%", formatSize(total), percent/10*10), Done: int(percent), Total: 100}
		if shown == before && percent < 10 {
			// An error is ignored. If the daemon is in trouble, the upload says so.
			if status, err := client.Status(ctx); err == nil && status.Task != nil {
				task = *status.Task
			}
		}
		p.show(task)
	}
}

// tarSize estimates the size of a folder's tar file. It is at least 1.
func tarSize(ctx context.Context, folder string) int64 {
	// Each name has a header, extended attributes with a header of their own, and on average half a block of padding.
	const bytesPerName = 3*512 + 256
	size := int64(1)
	// What cannot be read fails the upload itself.
	_ = filepath.Walk(folder+"/.", func(_ string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		size += bytesPerName
		if info.Mode().IsRegular() {
			size += info.Size()
		}
		return ctx.Err()
	})
	return size
}

// mountForm is how a volume and its folder are written.
const mountForm = "NAME[@VERSION]:PATH"

func parseMount(s string) (api.VolumeMount, error) {
	volume, path, found := strings.Cut(strings.TrimSpace(s), ":")
	name, version, hasVersion := strings.Cut(volume, "@")
	mount := api.VolumeMount{Name: name, Path: path}
	switch {
	case strings.HasPrefix(name, "/") || strings.HasPrefix(name, "."):
		return mount, invalid("%q is a local path, and not the name of a volume", name).
			WithHint("Make a volume of it with `ramet volume create NAME %s`.", name)
	case !found || name == "" || path == "":
		return mount, invalid("%q is not %s", s, mountForm).WithHint("Write it as data:/data, or as data@3:/data for an earlier version.")
	case strings.HasSuffix(path, ":ro") || strings.HasSuffix(path, ":rw"):
		return mount, invalid("a volume takes no options such as %s", path[len(path)-3:]).
			WithHint("Leave that out. A machine's writes change only its own copy.")
	case !hasVersion:
		return mount, nil
	}
	number, err := strconv.ParseInt(version, 10, 64)
	if err != nil || number < 1 {
		return mount, invalid("%q is not the number of a version", version).WithHint("`ramet volume ls` shows the versions.")
	}
	mount.Version = number
	return mount, nil
}

// volumeFlag adds --volume to the command that spawns.
func volumeFlag(cmd *cobra.Command, mounts *[]api.VolumeMount) {
	cmd.Flags().Func("volume", "attach a volume, as `"+mountForm+"` (repeatable)", func(s string) error {
		mount, err := parseMount(s)
		*mounts = append(*mounts, mount)
		return err
	})
}

func formatMounts(mounts []api.VolumeMount) string {
	var texts []string
	for _, m := range mounts {
		texts = append(texts, fmt.Sprintf("%s@%d:%s", m.Name, m.Version, m.Path))
	}
	return strings.Join(texts, ", ")
}

const volumeAttachHelp = `PATH is an absolute path. The folder is made if it is missing, and the volume
covers what it had. Write NAME@VERSION:PATH for an earlier version. An empty
volume is given to the image's user.

The volume stays attached in forks, and through reboots. With --json it prints
the commit.`

func (a *app) volumeAttachCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "attach BRANCH NAME:PATH",
		Short:   "Give a machine its own copy of a volume, as one commit",
		Long:    volumeAttachHelp,
		Example: "  ramet volume attach dev weights:/model\n  ramet volume attach old weights@1:/model",
		Args:    operandsInUsage,
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
			mount, err := parseMount(args[1])
			if err != nil {
				return err
			}
			return a.reportQuietly(client.AttachVolume(ctx, args[0], mount))
		}),
	}
}

const volumeSaveHelp = `NAME may be left out if the branch has one volume. The new version has all that
the machine has written, synced or not. Its programs run on, and their writes to
the volume wait for a moment. Other machines keep the copies that they have.

It fails with volume_changed if another save came between, since this one would
undo that. So does the save of an earlier version, which --force makes the
latest again. --force also makes the volume if it was removed, or if the branch
was imported into a home that lacks it.

It prints NAME@VERSION, or with --json the commit.`

func (a *app) volumeSaveCommand() *cobra.Command {
	var req api.SaveVolumeRequest
	cmd := &cobra.Command{
		Use:   "save BRANCH [NAME]",
		Short: "Make a machine's copy of a volume the volume's next version",
		Long:  volumeSaveHelp,
		Args:  operandsInUsage,
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
			name, err := volumeOperand(ctx, client, args)
			if err != nil {
				return err
			}
			commit, err := client.SaveVolume(ctx, args[0], name, req)
			if err != nil {
				return err
			}
			saved := commit.Volumes[slices.IndexFunc(commit.Volumes, func(m api.VolumeMount) bool { return m.Name == name })]
			return a.report(commit, fmt.Sprintf("%s@%d\n", saved.Name, saved.Version))
		}),
	}
	cmd.Flags().BoolVarP(&req.Force, "force", "f", false, "save whatever has become of the volume meanwhile")
	return cmd
}

const volumeDetachHelp = `NAME may be left out if the branch has one volume. What the machine wrote to it
and did not save stays only in the earlier commits. A volume that a program is
using is not detached. With --json it prints the commit.`

func (a *app) volumeDetachCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "detach BRANCH [NAME]",
		Short: "Take a volume from a machine, as one commit",
		Long:  volumeDetachHelp,
		Args:  operandsInUsage,
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
			name, err := volumeOperand(ctx, client, args)
			if err != nil {
				return err
			}
			return a.reportQuietly(client.DetachVolume(ctx, args[0], name))
		}),
	}
}

// volumeOperand returns the volume that the arguments BRANCH [NAME] stand for.
func volumeOperand(ctx context.Context, client *ramet.Client, args []string) (string, error) {
	if len(args) > 1 {
		return args[1], nil
	}
	branch, err := client.GetBranch(ctx, args[0])
	switch {
	case err != nil:
		return "", err
	case len(branch.Volumes) == 0:
		return "", api.Errorf(api.CodeNotFound, "the branch has no volume").WithHint("`ramet volume attach` gives it one.")
	case len(branch.Volumes) > 1:
		return "", invalid("NAME is missing").WithHint("The branch has several volumes: %s.", formatMounts(branch.Volumes))
	}
	return branch.Volumes[0].Name, nil
}
