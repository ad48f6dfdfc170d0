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

// fleetServiceFlags adds the flags that name a fleet's Postgres and S3.
func fleetServiceFlags(cmd *cobra.Command, fleet *daemon.FleetConfig) {
	cmd.Flags().Func("database", "the `URL` of the fleet's Postgres (default RAMET_DATABASE)", into(&fleet.Database, parseName))
	cmd.Flags().Func("store", "the `URL` of the fleet's pages, s3://BUCKET/PREFIX (default RAMET_STORE)",
		into(&fleet.Store, parseName))
}

const drainHelp = `It returns when the host has no branches left. They wake on other hosts when
they are used, except for those of a region that has no other host. A command
that was running carries on there. The drained host still passes requests on,
but its /readyz fails. A restart ends the drain.

With --json it prints the host.`

func (a *app) fleetCommand() *cobra.Command {
	return parentCommand(&cobra.Command{Use: "fleet", Short: "List and drain a fleet's hosts, or move into one"},
		listCommand(a, listing[api.Host]{
			short:  "List the hosts",
			long:   "With --json it prints a list of hosts.",
			fetch:  (*ramet.Client).ListHosts,
			header: hostHeader,
			row:    hostRow,
		}),
		&cobra.Command{
			Use:   "drain [HOST]",
			Short: "Hibernate the branches of this host or another, and leave them to the rest",
			Long:  drainHelp,
			Args:  operandsInUsage,
			RunE:  withClient(a.updateHost(api.HostSettings{Draining: true})),
		},
		&cobra.Command{
			Use:   "undrain [HOST]",
			Short: "Let this host or another take branches again",
			Long:  "With --json it prints the host.",
			Args:  operandsInUsage,
			RunE:  withClient(a.updateHost(api.HostSettings{Draining: false})),
		},
		a.fleetMoveCommand(),
	)
}

// updateHost returns the body of a command that gives [HOST] the settings.
func (a *app) updateHost(settings api.HostSettings) clientFunc {
	return func(ctx context.Context, client *ramet.Client, args []string) error {
		id, err := chooseHost(ctx, client, args)
		if err != nil {
			return err
		}
		host, err := client.UpdateHost(ctx, id, settings)
		if err != nil {
			return err
		}
		return a.report(host, a.style.table(hostHeader, [][]string{hostRow(host)}))
	}
}

// chooseHost returns the argument [HOST] or, without it, the id of the host that the client talks to.
func chooseHost(ctx context.Context, client *ramet.Client, args []string) (string, error) {
	if len(args) > 0 {
		return args[0], nil
	}
	status, err := client.Status(ctx)
	if err != nil {
		return "", err
	}
	if status.Host == "" {
		return "", invalid("the daemon is in no fleet").WithHint("`ramet serve --database URL --store URL` joins one.")
	}
	return status.Host, nil
}

var hostHeader = []string{"HOST", "REGION", "STATE", "MACHINES", "LOAD", "ADDRESS", "VERSION"}

func hostRow(host api.Host) []string {
	state := "ready"
	if host.Draining {
		state = "drained"
	}
	load := fmt.Sprintf("%.2f", host.Load)
	return []string{host.ID, host.Region, state, strconv.Itoa(host.Machines), load, host.Address, host.Version}
}

const fleetMoveHelp = `It copies every org, with its keys, branches, commits and settings. Ids stay as
they are, and hibernated machines wake on any host. The home is then that of a
fleet's host, which "ramet serve" starts with the same --database and --store.
Its catalog.db and orgs folder can be deleted.

The rows are copied last and at once, so a move that failed can be run again. If
the rows had already arrived and the home has been used since, the move is
refused, because the fleet would lack the newer work.

If this move makes the fleet, copy the home's master.key to the other hosts. A
fleet that has already run has its own default org, and perhaps another key: add
--rename default=NAME and --fleet-key, and give this host the fleet's key.

With --json it prints an object with the keys orgs and bytes.`

func (a *app) fleetMoveCommand() *cobra.Command {
	var flags daemon.Config
	var opts daemon.MoveOptions
	cmd := &cobra.Command{
		Use:     "move",
		Short:   "Stop the daemon of RAMET_HOME, and copy all that it has into a fleet",
		Long:    fleetMoveHelp,
		Example: "  ramet fleet move --database postgres://ramet@db/ramet --store s3://bucket/ramet",
		Args:    operands(),
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.moveIntoFleet(cmd.Context(), flags, opts) },
	}
	fleetServiceFlags(cmd, &flags.Fleet)
	cmd.Flags().Func("rename", "give an org another name in the fleet, as `OLD=NEW` (repeatable)", intoPairs(&opts.Names))
	cmd.Flags().Func("fleet-key", "the `FILE` with the fleet's master key, if that is not this home's",
		into(&opts.KeyFile, parseText))
	return cmd
}

func (a *app) moveIntoFleet(ctx context.Context, flags daemon.Config, opts daemon.MoveOptions) error {
	cfg, err := daemonConfig(flags)
	if err != nil {
		return err
	}
	// Naming the home makes the client ignore RAMET_URL, so only this home's daemon is stopped.
	client, err := ramet.NewWithConfig(ramet.Config{Home: cfg.Home})
	if err != nil {
		return err
	}
	defer client.Close()
	opts.Stop = func() error {
		_, err := client.Stop(ctx)
		return err
	}
	progress := a.newProgress()
	opts.Progress = progress.show
	moved, err := daemon.MoveIntoFleet(ctx, cfg, opts)
	progress.clear()
	if err != nil {
		return err
	}
	text := fmt.Sprintf("Moved %s, with %s. Start the host with `ramet serve` and the same --database and --store.\n",
		strings.Join(moved.Orgs, ", "), formatSize(moved.Bytes))
	return a.report(moved, text)
}
