package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/quantity"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// parseLimit is parseMillis for a policy, which can be turned off.
func parseLimit(s string) (*int64, error) {
	if quantity.Never(s) {
		return new(int64(0)), nil
	}
	ms, err := parseMillis(s)
	return &ms, err
}

func limitFlags(cmd *cobra.Command, p *api.Policies) {
	cmd.Flags().Func("idle", "hibernate it after this `DURATION` without use, or never", into(&p.IdleMS, parseLimit))
	cmd.Flags().Func("expire", "release it after this `DURATION` from now, or never", into(&p.ExpireMS, parseLimit))
	cmd.Flags().Func("keep-last", "keep the machines of only its last `N` steps, or off", into(&p.KeepLast, retention(parseKept)))
	cmd.Flags().Func("keep-for", "keep the machines of its commits for only this `DURATION`, or off", into(&p.KeepMS, retention(parseMillis)))
}

// retention refuses 0, which reads as keeping nothing, and to the API means keeping all.
func retention(parse func(string) (int64, error)) func(string) (*int64, error) {
	return func(s string) (*int64, error) {
		if _, err := parseChoice("off", "all", "forever")(s); err == nil {
			return new(int64(0)), nil
		}
		n, err := parse(s)
		if e, ok := errors.AsType[*api.Error](err); ok {
			err = e.WithHint("Write an amount, as in --keep-last 20 or --keep-for 2d, or off to keep every commit.")
		}
		return &n, err
	}
}

func parseKept(s string) (int64, error) {
	n, err := parseCount(api.CodeInvalidRequest)(s)
	return int64(n), err
}

func (a *app) setCommand() *cobra.Command {
	var p api.Policies
	cmd := subcommand("set BRANCH", "Change when a branch sleeps or expires, and what it keeps", func(ctx context.Context, c *ramet.Client, args []string) error {
		if p == (api.Policies{}) {
			return invalid("nothing is to be set").WithHint("Give --idle, --expire, --keep-last or --keep-for.")
		}
		branch, err := c.Update(ctx, args[0], p)
		if err != nil {
			return err
		}
		return a.report(branch, "")
	})
	limitFlags(cmd, &p)
	return cmd
}

func (a *app) resizeCommand() *cobra.Command {
	var s api.Shape
	cmd := subcommand("resize BRANCH", "Add vCPUs, memory or disk to a running machine", func(ctx context.Context, c *ramet.Client, args []string) error {
		branch, err := c.Resize(ctx, args[0], api.ResizeRequest{VCPU: s.VCPU, MemoryBytes: s.MemoryBytes, DiskBytes: s.DiskBytes})
		if err != nil {
			return err
		}
		return a.report(branch, formatShape(branch.Shape)+"\n")
	})
	cmd.Example = "  ramet resize dev --vcpu 4 --memory 8G"
	sizeFlags(cmd, &s)
	return cmd
}
