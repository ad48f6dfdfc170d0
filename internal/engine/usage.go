package engine

import (
	"context"
	"time"

	"github.com/docker/go-units"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

func usageOf(shape api.Shape, d time.Duration) catalog.Usage {
	return catalog.Usage{Seconds: d.Seconds(), VCPUSeconds: d.Seconds() * float64(shape.VCPU), GiBSeconds: d.Seconds() * float64(shape.MemoryBytes) / units.GiB}
}

func addUsage(to *api.Usage, u catalog.Usage) {
	to.ActiveSeconds += u.Seconds
	to.VCPUHours += u.VCPUSeconds / 3600
	to.GiBHours += u.GiBSeconds / 3600
}

func hasLabels(have, want map[string]string) bool {
	for k, value := range want {
		if got, ok := have[k]; !ok || got != value {
			return false
		}
	}
	return true
}

// Usage reports on the branches that have all of labels: on each, or on each
// value of the label by.
func (o *Org) Usage(ctx context.Context, labels map[string]string, by string) (api.UsageReport, error) {
	report := api.UsageReport{Org: o.catalog.ID, Items: []api.UsageLine{}}
	rows, err := o.catalog.Usage(ctx)
	// A save in between leaves a little out of this report, and counts nothing twice.
	for _, a := range o.useActors() {
		if now := a.now(); now.machine != nil {
			rows = append(rows, catalog.BranchUsage{Branch: a.id, Name: now.row.Name, Labels: now.row.Labels, Usage: usageOf(now.row.Shape, now.unmetered)})
		}
		a.done()
	}
	lines := map[string]int{}
	for _, row := range rows {
		if !hasLabels(row.Labels, labels) {
			continue
		}
		line := api.UsageLine{Key: row.Branch, Name: row.Name}
		if by != "" {
			line = api.UsageLine{Key: row.Labels[by]}
		}
		if _, ok := lines[line.Key]; !ok {
			lines[line.Key], report.Items = len(report.Items), append(report.Items, line)
		}
		addUsage(&report.Items[lines[line.Key]].Usage, row.Usage)
		addUsage(&report.Total, row.Usage)
	}
	return report, err
}
