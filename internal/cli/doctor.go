package cli

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/daemon"
)

const doctorHelp = `It checks everything that a daemon needs, and that the master key opens the
home, without starting a daemon. For a fleet's host it checks Postgres and S3
too, so give it the same --database and --store as "ramet serve". It exits with
1 if a check fails.

--fix first fetches the official Firecracker and its jailer into RAMET_CACHE.
The archive is checked against the SHA-256 that is published beside it, which
catches damage but not a forged source.

With --json it prints a list of checks.`

func (a *app) doctorCommand() *cobra.Command {
	var fix bool
	var flags daemon.Config
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check this host, and say how to fix what is missing",
		Long:  doctorHelp,
		Args:  operands(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := daemonConfig(flags)
			if err != nil {
				return err
			}
			checks := daemon.Doctor(cmd.Context(), cfg, fix)
			if err := a.report(checks, a.formatChecks(checks)); err != nil {
				return err
			}
			if slices.ContainsFunc(checks, func(check api.Check) bool { return check.Status == api.CheckFail }) {
				return exitCode(exitFailed)
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&fix, "fix", false, "fetch the official Firecracker, unless a usable one is installed")
	fleetServiceFlags(cmd, &flags.Fleet)
	return cmd
}

// formatChecks returns a line for each check, and another below it for its hint.
func (a *app) formatChecks(checks []api.Check) string {
	var rows [][]string
	for _, check := range checks {
		style := a.style.good
		detail := check.Detail
		switch check.Status {
		case api.CheckOK:
		case api.CheckWarn:
			style = a.style.warn
		case api.CheckFail:
			style = a.style.bad
			detail += " [" + string(check.Code) + "]"
		}
		rows = append(rows, []string{style.Render(string(check.Status)), check.Name, escape(detail)})
		if check.Hint != "" {
			rows = append(rows, []string{"", "", escape(check.Hint)})
		}
	}
	return columns(rows)
}
