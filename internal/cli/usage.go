package cli

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// usageOptions is what the flags of `ramet usage` ask for.
type usageOptions struct {
	labels map[string]string
	// byLabel is the label by whose values to add up. If it is empty, each branch has a line.
	byLabel   string
	noStorage bool
	// The rates are prices for an hour. If both are zero, no cost is shown.
	vcpuRate, gibRate float64
}

// usageResult is what `ramet usage` prints with --json.
type usageResult struct {
	Items   []usageLine         `json:"items"`
	Org     string              `json:"org"`
	Total   usageLine           `json:"total"`
	Volumes []api.VolumeStorage `json:"volumes,omitempty"`
}

// usageLine adds to the daemon's figures what the command line works out itself.
type usageLine struct {
	api.UsageLine
	Cost *float64 `json:"cost,omitempty"`
	// ExclusiveBytes is what releasing the branch would free.
	ExclusiveBytes *int64 `json:"exclusive_bytes,omitempty"`
}

const usageHelp = `It gives the active time, the vCPU hours and the GiB hours of memory of each
branch, and the org's total. They count the machine's shape while it is running
or suspended, and stop while it is hibernated. The record outlives restarts,
releases and collection. A crash loses at most its last minute.

Without --by, it also shows what releasing each branch, and no other, would
free, and without --label the same for removing each volume. What two of them
share counts for neither. That figure takes a walk over everything that the org
stores, and --no-storage leaves it out.

With --json it prints the usage.`

func (a *app) usageCommand() *cobra.Command {
	var opts usageOptions
	cmd := &cobra.Command{
		Use:   "usage",
		Short: "Report what machines used, and what releasing each branch would free",
		Long:  usageHelp,
		Example: `  ramet usage --label run=42
  ramet usage --by team --vcpu-rate 0.05 --gib-rate 0.016`,
		Args: operands(),
		RunE: withClient(func(ctx context.Context, client *ramet.Client, _ []string) error {
			result, err := measureUsage(ctx, client, opts)
			if err != nil {
				return err
			}
			return a.report(result, a.formatUsage(result, opts))
		}),
	}
	flags := cmd.Flags()
	flags.Func("label", "count only branches with this label, as `K=V` (repeatable)", intoPairs(&opts.labels))
	flags.Func("by", "add up by the values of this `LABEL`", into(&opts.byLabel, parseName))
	flags.BoolVar(&opts.noStorage, "no-storage", false, "leave out what each release would free, which is slow to work out")
	flags.Func("vcpu-rate", "the `PRICE` of a vCPU for an hour", into(&opts.vcpuRate, parsePrice))
	flags.Func("gib-rate", "the `PRICE` of a GiB of memory for an hour", into(&opts.gibRate, parsePrice))
	return cmd
}

func (o usageOptions) showsCost() bool    { return o.vcpuRate+o.gibRate > 0 }
func (o usageOptions) showsStorage() bool { return o.byLabel == "" && !o.noStorage }

func parsePrice(s string) (float64, error) {
	const maxPrice = 1e12
	price, err := strconv.ParseFloat(strings.TrimPrefix(strings.TrimSpace(s), "$"), 64)
	if err != nil || math.IsNaN(price) || price < 0 || price >= maxPrice {
		return 0, invalid("not a price").WithHint("Write a number such as 0.05.")
	}
	return price, nil
}

func measureUsage(ctx context.Context, client *ramet.Client, opts usageOptions) (usageResult, error) {
	report, err := client.GetUsage(ctx, opts.labels, opts.byLabel)
	if err != nil {
		return usageResult{}, err
	}
	var storage api.Storage
	if opts.showsStorage() {
		if err := addUnusedBranches(ctx, client, opts.labels, &report); err != nil {
			return usageResult{}, err
		}
		if storage, err = client.GetStorage(ctx); err != nil {
			return usageResult{}, err
		}
	}
	exclusiveBytes := exclusiveBytesByBranch(storage)
	newLine := func(used api.UsageLine) usageLine {
		line := usageLine{UsageLine: used, ExclusiveBytes: exclusiveBytes[used.Key]}
		if opts.showsCost() {
			line.Cost = new(used.VCPUHours*opts.vcpuRate + used.GiBHours*opts.gibRate)
		}
		return line
	}
	result := usageResult{
		Org:   report.Org,
		Items: []usageLine{},
		Total: newLine(api.UsageLine{Key: "total", Usage: report.Total}),
	}
	for _, used := range report.Items {
		result.Items = append(result.Items, newLine(used))
	}
	if len(opts.labels) == 0 {
		result.Volumes = storage.Volumes
	}
	return result, nil
}

// addUnusedBranches adds an empty line for each living branch that has never run, since such a branch
// can still hold storage.
func addUnusedBranches(ctx context.Context, client *ramet.Client, labels map[string]string, report *api.UsageReport) error {
	branches, err := client.ListBranches(ctx, ramet.Filter{Labels: labels})
	if err != nil {
		return err
	}
	for _, branch := range branches {
		if !slices.ContainsFunc(report.Items, func(line api.UsageLine) bool { return line.Key == branch.ID }) {
			report.Items = append(report.Items, api.UsageLine{Key: branch.ID, Name: branch.Name})
		}
	}
	return nil
}

// exclusiveBytesByBranch returns what releasing each living branch would free, by the branch's id.
func exclusiveBytesByBranch(storage api.Storage) map[string]*int64 {
	sizes := map[string]*int64{}
	for _, item := range storage.Items {
		sizes[item.Branch] = &item.ExclusiveBytes
	}
	return sizes
}

func (a *app) formatUsage(result usageResult, opts usageOptions) string {
	header := []string{cmp.Or(strings.ToUpper(escape(opts.byLabel)), "BRANCH"), "NAME", "ACTIVE", "VCPU HOURS", "GIB HOURS"}
	if opts.showsCost() {
		header = append(header, "COST")
	}
	if opts.showsStorage() {
		header = append(header, "RELEASE FREES")
	}
	rows := rowsOf(append(slices.Clone(result.Items), result.Total), func(line usageLine) []string {
		row := []string{
			cmp.Or(line.Key, "(none)"), line.Name, formatSeconds(line.ActiveSeconds),
			fmt.Sprintf("%.4f", line.VCPUHours), fmt.Sprintf("%.4f", line.GiBHours),
		}
		if line.Cost != nil {
			row = append(row, fmt.Sprintf("%.4f", *line.Cost))
		}
		if line.ExclusiveBytes != nil {
			row = append(row, formatSize(*line.ExclusiveBytes))
		} else if opts.showsStorage() {
			row = append(row, "")
		}
		return row
	})
	text := a.style.table(header, rows)
	if len(result.Volumes) > 0 {
		volumeRows := rowsOf(result.Volumes, func(v api.VolumeStorage) []string { return []string{v.Name, formatSize(v.ExclusiveBytes)} })
		text += "\n" + a.style.table([]string{"VOLUME", "REMOVAL FREES"}, volumeRows)
	}
	return text
}
