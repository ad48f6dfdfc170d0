package cli

import (
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	ramet "github.com/ramet-vm/ramet/sdk/go"
)

func (a *app) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "status",
		Short: "Describe the daemon, and what is slower or weaker on its host",
		Args:  operands(),
		RunE: withClient(func(ctx context.Context, c *ramet.Client, _ []string) error {
			s, err := c.Status(ctx)
			if err != nil {
				return err
			}
			pairs := []string{
				"pid", strings.TrimLeft(strconv.Itoa(s.PID), "0"), // a key is not told
				"version", s.Version,
				"home", s.Home,
				"url", s.URL,
				"ssh", s.SSH,
				"host", s.Host,
				"region", s.Region,
				"org", s.Org,
				"driver", s.Driver + " " + s.VMMVersion,
				"why", s.DriverReason,
				"accelerator", s.Accelerator,
				"machines", strconv.Itoa(s.Machines),
				"started", formatTime(s.StartedAt),
			}
			if s.Task != nil {
				pairs = append(pairs, "task", s.Task.Step)
			}
			for _, notice := range s.Notices {
				pairs = append(pairs, "notice", notice)
			}
			return a.report(s, a.style.fields(pairs...))
		}),
	}
}

func (a *app) stopCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "stop",
		Short: "Hibernate every branch and end the daemon",
		Args:  operands(),
		RunE: withClient(func(ctx context.Context, c *ramet.Client, _ []string) error {
			wasRunning, err := c.Stop(ctx)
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
