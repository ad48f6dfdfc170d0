package cli

import (
	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/daemon"
)

func (a *app) doctorCommand() *cobra.Command {
	var fix bool
	var flags daemon.Config
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check this host, and say how to fix what is missing",
		Args:  operands(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := configure(flags)
			if err != nil {
				return err
			}
			checks := daemon.Doctor(cmd.Context(), cfg, fix)
			var rows [][]string
			code := 0
			for _, c := range checks {
				style, detail := a.style.good, c.Detail
				switch c.Status {
				case api.CheckOK:
				case api.CheckWarn:
					style = a.style.warn
				case api.CheckFail:
					style, detail, code = a.style.bad, detail+" ["+string(c.Code)+"]", exitFailed
				}
				if rows = append(rows, []string{style.Render(string(c.Status)), c.Name, escape(detail)}); c.Hint != "" {
					rows = append(rows, []string{"", "", escape(c.Hint)})
				}
			}
			if err := a.report(checks, columns(rows)); err != nil {
				return err
			}
			return exitCode(code)
		},
	}
	cmd.Flags().BoolVar(&fix, "fix", false, "fetch the official Firecracker, unless a usable one is installed")
	serviceFlags(cmd, &flags.Fleet)
	return cmd
}
