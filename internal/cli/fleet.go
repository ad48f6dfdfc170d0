package cli

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/daemon"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

func serviceFlags(cmd *cobra.Command, f *daemon.FleetConfig) {
	cmd.Flags().Func("database", "the `URL` of a fleet's Postgres, or else RAMET_DATABASE", into(&f.Database, parseName))
	cmd.Flags().Func("store", "the `URL` of its pages, s3://BUCKET/PREFIX, or else RAMET_STORE", into(&f.Store, parseName))
}

func parseRegion(s string) (string, error) {
	s, err := parseName(s)
	if err != nil {
		return "", err
	}
	return api.ParseRegion(s)
}

func hostRow(h api.Host) []string {
	state := "ready"
	if h.Draining {
		state = "drained"
	}
	return []string{h.ID, h.Region, state, strconv.Itoa(h.Machines), fmt.Sprintf("%.2f", h.Load), h.Address, h.Version}
}

var hostHeader = []string{"HOST", "REGION", "STATE", "MACHINES", "LOAD", "ADDRESS", "VERSION"}

func (a *app) fleetCommand() *cobra.Command {
	set := func(use, short string, draining bool) *cobra.Command {
		return subcommand(use+" [HOST]", short, func(ctx context.Context, c *ramet.Client, args []string) error {
			if len(args) == 0 {
				status, err := c.Status(ctx)
				if args = append(args, status.Host); err != nil {
					return err
				} else if status.Host == "" {
					return invalid("the daemon is in no fleet").WithHint("`ramet serve --database URL --store URL` joins one.")
				}
			}
			host, err := c.UpdateHost(ctx, strings.TrimSpace(args[0]), api.HostSettings{Draining: draining})
			if err != nil {
				return err
			}
			return a.report(host, a.style.table(hostHeader, [][]string{hostRow(host)}))
		})
	}
	return group("fleet", "List and drain a fleet's hosts, or move into one",
		listCommand(a, "List the hosts", (*ramet.Client).ListHosts, hostHeader, hostRow),
		set("drain", "Hibernate the branches of this host or another, and leave them to the rest", true),
		set("undrain", "Let a host take branches again", false),
		a.moveCommand(),
	)
}

func (a *app) moveCommand() *cobra.Command {
	var flags daemon.Config
	var how daemon.MoveOptions
	cmd := &cobra.Command{
		Use:   "move",
		Short: "Stop the daemon of RAMET_HOME, and copy all that it has into a fleet",
		Long: `Stop the daemon of RAMET_HOME, and copy its orgs, keys, branches and commits into
a fleet. The home is then that of a host, which "ramet serve" starts with the same
--database and --store. A move that failed can be run again.`,
		Example: "  ramet fleet move --database postgres://ramet@db/ramet --store s3://bucket/ramet",
		Args:    operands(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := configure(flags)
			if err != nil {
				return err
			}
			c, err := ramet.NewWithConfig(ramet.Config{Home: cfg.Home})
			if err != nil {
				return err
			}
			defer c.Close()
			how.Stop = func() error {
				_, err := c.Stop(cmd.Context())
				return err
			}
			progress := a.newProgress()
			how.Progress = progress.show
			moved, err := daemon.MoveIntoFleet(cmd.Context(), cfg, how)
			if progress.clear(); err != nil {
				return err
			}
			return a.report(moved, fmt.Sprintf("Moved %s, with %s. Start the host with `ramet serve` and the same --database and --store.\n",
				strings.Join(moved.Orgs, ", "), formatSize(moved.Bytes)))
		},
	}
	serviceFlags(cmd, &flags.Fleet)
	cmd.Flags().Func("rename", "give an org another name in the fleet, as `OLD=NEW` (repeatable)", intoPairs(&how.Names))
	cmd.Flags().Func("fleet-key", "the `FILE` with the fleet's master key, if that is not this home's", into(&how.KeyFile, parseText))
	return cmd
}
