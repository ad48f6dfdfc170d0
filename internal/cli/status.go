package cli

import (
	"context"
	"strconv"

	"github.com/spf13/cobra"

	ramet "github.com/ramet-vm/ramet/sdk/go"
)

func (a *app) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "status",
		Short: "Describe the daemon, and what is slower or weaker on its host",
		Long:  "With --json it prints the status.",
		Args:  operands(),
		RunE: withClient(func(ctx context.Context, client *ramet.Client, _ []string) error {
			status, err := client.Status(ctx)
			if err != nil {
				return err
			}
			fields := []string{
				// Only the operator is told the pid.
				"pid", textIf(status.PID != 0, strconv.Itoa(status.PID)),
				"version", status.Version,
				"home", status.Home,
				"url", status.URL,
				"ca", status.CAFile,
				"ssh", status.SSH,
				"host", status.Host,
				"region", status.Region,
				"org", status.Org,
				"driver", status.Driver + " " + status.VMMVersion,
				"why", status.DriverReason,
				"accelerator", status.Accelerator,
				"machines", strconv.Itoa(status.Machines),
				"started", formatTime(status.StartedAt),
			}
			if status.Task != nil {
				fields = append(fields, "task", status.Task.Step)
			}
			for _, notice := range status.Notices {
				fields = append(fields, "notice", notice)
			}
			return a.report(status, a.style.fields(fields...))
		}),
	}
}

const stopHelp = `Nothing is lost: the next command starts the private daemon again, and each
branch wakes when it is used. Only the operator may stop a daemon. It fails if a
machine cannot be committed, as on a full disk. A guest that does not answer is
hibernated anyway, after a few seconds.

With --json it prints an object with the key was_running.`

func (a *app) stopCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "stop",
		Short: "Hibernate every branch and end the daemon",
		Long:  stopHelp,
		Args:  operands(),
		RunE: withClient(func(ctx context.Context, client *ramet.Client, _ []string) error {
			wasRunning, err := client.Stop(ctx)
			if err != nil {
				return err
			}
			text := "No daemon is running.\n"
			if wasRunning {
				text = "Stopped the daemon.\n"
			}
			return a.report(map[string]bool{"was_running": wasRunning}, text)
		}),
	}
}
