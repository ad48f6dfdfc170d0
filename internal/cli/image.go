package cli

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine/image/oci"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

const imageHelp = `An OCI image must be for linux/amd64. Its ENV, WORKDIR and USER apply to
commands, shells, SSH and uploads, and "ramet spawn --start" runs its ENTRYPOINT
and CMD. It needs no shell or C library: without a shell, give each command as a
program and its arguments.

Neither root nor Docker is needed, since a throwaway VM unpacks the layers.
Every image boots the default image's kernel, so the default image is built
first.`

func (a *app) imageCommand() *cobra.Command {
	return parentCommand(&cobra.Command{Use: "image", Short: "Pull, load, list, show and remove images", Long: imageHelp},
		a.imagePullCommand(),
		a.imageLoadCommand(),
		a.imageShowCommand(),
		listCommand(a, listing[api.Image]{
			short:  "List the stored images",
			long:   "With --json it prints a list of images.",
			fetch:  (*ramet.Client).ListImages,
			header: []string{"NAME", "ID", "SIZE", "STORED"},
			row: func(image api.Image) []string {
				id := shortID(strings.TrimPrefix(image.ID, "sha256:"))
				return []string{image.Name, id, formatSize(image.Bytes), formatTime(image.CreatedAt)}
			},
		}),
		a.removeCommand("NAME", "Remove images",
			"What was spawned from them stays whole, and collection frees the rest.", (*ramet.Client).RemoveImage),
		a.imagePruneCommand(),
	)
}

const imagePullHelp = `A spawn pulls an image that is not stored yet, but never checks for a newer one.
The credentials from "docker login" or "podman login", helpers included, are
sent with the pull, and the daemon does not keep them.

It prints the image's name, or with --json the image.`

func (a *app) imagePullCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "pull REFERENCE",
		Short:   "Store the image that an OCI reference names now",
		Long:    imagePullHelp,
		Example: "  ramet image pull python:3.13-slim",
		Args:    operandsInUsage,
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
			return a.storeImage(ctx, client, func() (api.Image, error) {
				auth, err := oci.Credentials(ctx, args[0])
				if err != nil {
					return api.Image{}, err
				}
				return client.PullImage(ctx, api.PullRequest{Reference: args[0], RegistryAuth: auth})
			})
		}),
	}
}

func (a *app) imageShowCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "show NAME",
		Short: "Describe a stored or built-in image and its settings",
		Long:  "With --json it prints the image.",
		Args:  operandsInUsage,
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
			image, err := client.GetImage(ctx, args[0])
			if err != nil {
				return err
			}
			return a.report(image, a.formatImage(image))
		}),
	}
}

func (a *app) formatImage(image api.Image) string {
	isStored := !image.CreatedAt.IsZero()
	return a.style.fields(
		"name", image.Name,
		"id", image.ID,
		"size", textIf(isStored, formatSize(image.Bytes)),
		"stored", textIf(isStored, formatTime(image.CreatedAt)),
		"last step", image.Commit,
		"user", image.User,
		"workdir", image.WorkDir,
		"env", strings.Join(image.Env, " "),
		"entrypoint", formatArgv(image.Entrypoint),
		"cmd", formatArgv(image.Cmd),
		"expose", strings.Join(image.Expose, " "),
		"volumes", strings.Join(image.Volumes, " "),
		"healthcheck", formatHealthcheck(image.Healthcheck),
		"stop signal", image.StopSignal,
		"started", textIf(image.Started, "every spawn begins with the service running"),
		"labels", formatPairs(image.Labels),
	)
}

// formatArgv writes a program and its arguments as a Dockerfile does.
func formatArgv(argv []string) string {
	if len(argv) == 0 {
		return ""
	}
	quoted := make([]string, len(argv))
	for i, arg := range argv {
		quoted[i] = strconv.Quote(arg)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

func formatHealthcheck(check *api.Healthcheck) string {
	if check == nil {
		return ""
	}
	parts := []string{formatArgv(check.Test)}
	addTime := func(name string, ms int64) {
		if ms != 0 {
			parts = append(parts, fmt.Sprint(name, " ", time.Duration(ms)*time.Millisecond))
		}
	}
	addTime("interval", check.IntervalMS)
	addTime("timeout", check.TimeoutMS)
	addTime("start period", check.StartPeriodMS)
	addTime("start interval", check.StartIntervalMS)
	if check.Retries != 0 {
		parts = append(parts, fmt.Sprint("retries ", check.Retries))
	}
	return strings.Join(parts, ", ")
}

// storeImage shows the daemon's progress while store runs, and then reports the image.
func (a *app) storeImage(ctx context.Context, client *ramet.Client, store func() (api.Image, error)) error {
	stopShowing := a.showTasks(ctx, client)
	image, err := store()
	stopShowing()
	if err != nil {
		return err
	}
	return a.report(image, image.Name+"\n")
}

// prepareImage uploads a spawn's image if it is local, and puts its stored name in req. For any other
// image it adds the credentials that a pull may need.
func (a *app) prepareImage(ctx context.Context, client *ramet.Client, req *api.SpawnRequest) error {
	if req.Image == "" || req.Image == "default" {
		return nil
	}
	if !isLocalImage(req.Image) {
		// An error is ignored, since a tag or a stored image needs no credentials. If a pull does need
		// them, its refusal says what to do.
		req.RegistryAuth, _ = oci.Credentials(ctx, req.Image)
		return nil
	}
	image, err := a.loadImage(ctx, client, req.Image, "")
	if err != nil {
		return err
	}
	req.Image = image.Name
	return nil
}
