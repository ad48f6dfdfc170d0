package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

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
	var quick bool
	var vcpuRate, gibRate float64
	type line struct {
		api.UsageLine
		Cost           *float64 `json:"cost,omitempty"`
		ExclusiveBytes *int64   `json:"exclusive_bytes,omitempty"`
	}
	cmd := subcommand("usage", "Report what machines used, and what releasing each branch would free", func(ctx context.Context, c *ramet.Client, _ []string) error {
		report, err := c.GetUsage(ctx, labels, by)
		var frees map[string]*int64
		if err == nil && by == "" && !quick {
			frees, err = exclusiveBytes(ctx, c, labels, &report)
		}
		if err != nil {
			return err
		}
		header := []string{cmp.Or(strings.ToUpper(escape(by)), "BRANCH"), "NAME", "ACTIVE", "VCPU HOURS", "GIB HOURS"}
		priced := vcpuRate+gibRate > 0
		if priced {
			header = append(header, "COST")
		}
		if frees != nil {
			header = append(header, "RELEASE FREES")
		}
		var lines []line
		var rows [][]string
		for _, u := range append(report.Items, api.UsageLine{Key: "total", Usage: report.Total}) {
			l, row := line{UsageLine: u}, []string{cmp.Or(u.Key, "(none)"), u.Name, formatMillis(1000 * u.ActiveSeconds), fmt.Sprintf("%.4f", u.VCPUHours), fmt.Sprintf("%.4f", u.GiBHours)}
			if priced {
				l.Cost = new(u.VCPUHours*vcpuRate + u.GiBHours*gibRate)
				row = append(row, fmt.Sprintf("%.4f", *l.Cost))
			}
			if l.ExclusiveBytes = frees[u.Key]; l.ExclusiveBytes != nil {
				row = append(row, formatSize(*l.ExclusiveBytes))
			} else if frees != nil {
				row = append(row, "")
			}
			lines, rows = append(lines, l), append(rows, row)
		}
		return a.report(map[string]any{"org": report.Org, "items": lines[:len(lines)-1], "total": lines[len(lines)-1]}, a.style.table(header, rows))
	})
	cmd.Flags().Func("label", "count only branches with this label, as `K=V` (repeatable)", intoPairs(&labels))
	cmd.Flags().Func("by", "add up by the values of this `LABEL`", into(&by, parseName))
	cmd.Flags().BoolVar(&quick, "no-storage", false, "leave out the bytes, for which all that is stored is walked")
	cmd.Flags().Func("vcpu-rate", "the `PRICE` of a vCPU for an hour", into(&vcpuRate, parseRate))
	cmd.Flags().Func("gib-rate", "the `PRICE` of a GiB of memory for an hour", into(&gibRate, parseRate))
	return cmd
}

// exclusiveBytes returns what releasing each living branch would free. It adds a line
// for those that have never run.
func exclusiveBytes(ctx context.Context, c *ramet.Client, labels map[string]string, report *api.UsageReport) (map[string]*int64, error) {
	branches, err := c.ListBranches(ctx, ramet.Filter{Labels: labels})
	if err != nil {
		return nil, err
	}
	for _, b := range branches {
		if !slices.ContainsFunc(report.Items, func(u api.UsageLine) bool { return u.Key == b.ID }) {
			report.Items = append(report.Items, api.UsageLine{Key: b.ID, Name: b.Name})
		}
	}
	storage, err := c.GetStorage(ctx)
	sizes := map[string]*int64{}
	for _, item := range storage.Items {
		sizes[item.Branch] = &item.ExclusiveBytes
	}
	return sizes, err
}
