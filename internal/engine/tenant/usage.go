package tenant

import (
	"context"
	"time"

	"github.com/docker/go-units"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// UsageOf returns what a machine of a shape uses by running for some time.
func UsageOf(shape api.Shape, active time.Duration) catalog.Usage {
	seconds := active.Seconds()
	return catalog.Usage{
		Seconds:     seconds,
		VCPUSeconds: seconds * float64(shape.VCPU),
		GiBSeconds:  seconds * float64(shape.MemoryBytes) / units.GiB,
	}
}

// RunningMachines knows the usage that the catalog does not have yet.
type RunningMachines interface {
	// UnrecordedUsage returns what each running machine has used since its branch's row was last written.
	UnrecordedUsage() []catalog.BranchUsage
}

// Usage reports what an org's machines have used. It is safe for concurrent use.
type Usage struct {
	catalog *catalog.Org
	running RunningMachines
}

// NewUsage returns the Usage of an org.
func NewUsage(rows *catalog.Org, running RunningMachines) *Usage {
	return &Usage{catalog: rows, running: running}
}

// Report sums up the branches that have all of the given labels. It has a line for each value of
// the label by, or for each branch if by is empty.
func (u *Usage) Report(ctx context.Context, labels map[string]string, by string) (api.UsageReport, error) {
	report := api.UsageReport{Org: u.catalog.ID, Items: []api.UsageLine{}}
	rows, err := u.catalog.Usage(ctx)
	if err != nil {
		return report, err
	}
	// In this order, a write between the two reads leaves a little out, and counts nothing twice.
	rows = append(rows, u.running.UnrecordedUsage()...)
	indexOf := map[string]int{}
	for _, row := range rows {
		if !repo.HasAll(row.Labels, labels) {
			continue
		}
		line := api.UsageLine{Key: row.Branch, Name: row.Name}
		if by != "" {
			line = api.UsageLine{Key: row.Labels[by]}
		}
		if _, known := indexOf[line.Key]; !known {
			indexOf[line.Key] = len(report.Items)
			report.Items = append(report.Items, line)
		}
		addUsage(&report.Items[indexOf[line.Key]].Usage, row.Usage)
		addUsage(&report.Total, row.Usage)
	}
	return report, nil
}

func addUsage(sum *api.Usage, used catalog.Usage) {
	const secondsPerHour = 3600
	sum.ActiveSeconds += used.Seconds
	sum.VCPUHours += used.VCPUSeconds / secondsPerHour
	sum.GiBHours += used.GiBSeconds / secondsPerHour
}
