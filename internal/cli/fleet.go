package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// parseLimit is parseMillis for a policy, which can be turned off.
func parseLimit(s string) (*int64, error) {
	if _, err := parseChoice("never", "off", "0")(s); err == nil {
		return new(int64(0)), nil
	}
	ms, err := parseMillis(s)
	return &ms, err
}

func limitFlags(cmd *cobra.Command, p *api.Policies) {
	cmd.Flags().Func("idle", "hibernate it after this `DURATION` without use, or never", into(&p.IdleMS, parseLimit))
	cmd.Flags().Func("expire", "release it after this `DURATION` from now, or never", into(&p.ExpireMS, parseLimit))
}

func (a *app) setCommand() *cobra.Command {
	var p api.Policies
	cmd := subcommand("set BRANCH", "Change when a branch sleeps or expires", func(ctx context.Context, c *ramet.Client, args []string) error {
		if p == (api.Policies{}) {
			return invalid("nothing is to be set").WithHint("Give --idle or --expire.")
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

func parseRate(s string) (float64, error) {
	rate, err := strconv.ParseFloat(strings.TrimPrefix(strings.TrimSpace(s), "$"), 64)
	if err != nil || !(rate >= 0 && rate < 1e12) {
		return 0, invalid("not a price").WithHint("Write a number such as 0.05.")
	}
	return rate, nil
}

func (a *app) usageCommand() *cobra.Command {
	var labels map[string]string
	var by string
	var vcpuRate, gibRate float64
	type line struct {
		api.UsageLine
		Cost *float64 `json:"cost,omitempty"`
	}
	cmd := subcommand("usage", "Report what machines used while they were resident", func(ctx context.Context, c *ramet.Client, _ []string) error {
		report, err := c.GetUsage(ctx, labels, by)
		if err != nil {
			return err
		}
		header := []string{cmp.Or(strings.ToUpper(escape(by)), "BRANCH"), "NAME", "ACTIVE", "VCPU HOURS", "GIB HOURS"}
		priced := vcpuRate+gibRate > 0
		if priced {
			header = append(header, "COST")
		}
		var lines []line
		var rows [][]string
		for _, u := range append(report.Items, api.UsageLine{Key: "total", Usage: report.Total}) {
			l, row := line{UsageLine: u}, []string{cmp.Or(u.Key, "(none)"), u.Name, formatMillis(1000 * u.ActiveSeconds), fmt.Sprintf("%.4f", u.VCPUHours), fmt.Sprintf("%.4f", u.GiBHours)}
			if priced {
				l.Cost = new(u.VCPUHours*vcpuRate + u.GiBHours*gibRate)
				row = append(row, fmt.Sprintf("%.4f", *l.Cost))
			}
			lines, rows = append(lines, l), append(rows, row)
		}
		return a.report(map[string]any{"org": report.Org, "items": lines[:len(lines)-1], "total": lines[len(lines)-1]}, a.style.table(header, rows))
	})
	cmd.Flags().Func("label", "count only branches with this label, as `K=V` (repeatable)", intoPairs(&labels))
	cmd.Flags().Func("by", "add up by the values of this `LABEL`", into(&by, parseName))
	cmd.Flags().Func("vcpu-rate", "the `PRICE` of a vCPU for an hour", into(&vcpuRate, parseRate))
	cmd.Flags().Func("gib-rate", "the `PRICE` of a GiB of memory for an hour", into(&gibRate, parseRate))
	return cmd
}
