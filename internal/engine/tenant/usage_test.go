package tenant_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	. "github.com/ramet-vm/ramet/internal/engine/enginetest"
)

// spawnFor spawns a branch with 2 vCPUs and 512 MiB that never sleeps by itself.
func spawnFor(r *Rig, team string) string {
	r.T.Helper()
	b, err := r.Creator.Spawn(r.Ctx, api.SpawnRequest{
		BranchOptions: api.BranchOptions{Labels: map[string]string{"team": team}, Policies: api.Policies{IdleMS: new(int64(0))}},
		Shape:         api.Shape{VCPU: 2, MemoryBytes: 512 << 20},
	})
	Must(r.T, err)
	return b.ID
}

func TestUsageCountsOnlyTheTimeWithAVMAndOutlivesItsBranch(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		report := func(labels map[string]string, by string) string {
			got, err := r.Usage.Report(r.Ctx, labels, by)
			Must(t, err)
			var lines []string
			for _, line := range append(got.Items, api.UsageLine{Key: "total", Usage: got.Total}) {
				lines = append(lines, fmt.Sprintf("%s %.0fs %.2f %.2f", line.Key, line.ActiveSeconds, line.VCPUHours, line.GiBHours))
			}
			slices.Sort(lines)
			return strings.Join(lines, ", ")
		}
		released, hibernated, running := spawnFor(r, "red"), spawnFor(r, "red"), spawnFor(r, "blue")
		time.Sleep(6 * time.Minute)
		r.Ask(released, branch.Release)
		r.Ask(hibernated, branch.Hibernate)
		_, err := r.Collector.Collect(r.Ctx)
		Must(t, err)
		// The last seconds are not in the catalog yet when the report is made.
		time.Sleep(12*time.Minute + 18*time.Second)

		const byTeam = "blue 1098s 0.61 0.15, red 720s 0.40 0.10, total 1818s 1.01 0.25"
		Equal(t, "by team", report(nil, "team"), byTeam)
		Equal(t, "one team's branches", report(map[string]string{"team": "blue"}, ""), running+" 1098s 0.61 0.15, total 1098s 0.61 0.15")
		r = r.Restart()
		time.Sleep(time.Hour)
		Equal(t, "by team, after a restart", report(nil, "team"), byTeam)
	})
}

// scrape returns each of the org's counters and gauges, and the count of each histogram. A key is a
// series' name, followed by the values of its labels in the order of their names.
func scrape(r *Rig) map[string]float64 {
	r.T.Helper()
	families, err := r.Metrics.Gatherer().Gather()
	Must(r.T, err)
	values := map[string]float64{}
	for _, family := range families {
		for _, series := range family.GetMetric() {
			key := family.GetName()
			for _, label := range series.GetLabel() {
				key += " " + label.GetValue()
			}
			values[key] = series.GetCounter().GetValue() + series.GetGauge().GetValue() + float64(series.GetHistogram().GetSampleCount())
		}
	}
	return values
}

func TestMetricsFollowAnOrgsMachinesCallsAndQuotas(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		setTerms(r, api.OrgSettings{VCPU: new(8)})
		spawnFor(r, "red")
		r.Ask(spawnFor(r, "red"), branch.Hibernate)
		_, leave, err := r.Engine.Gate.Authenticate(r.Ctx, newKey(r, r.ID, api.KeyRequest{}).Secret)
		Must(t, err)
		defer leave()
		r.Metrics.CountRequest("spawn", 201, time.Second)

		got := scrape(r)
		for series, want := range map[string]float64{
			"ramet_machines default":                    1,
			"ramet_used_vcpus default":                  2,
			"ramet_quota_vcpus default":                 8,
			"ramet_used_memory_bytes default":           512 << 20,
			"ramet_used_stored_bytes default":           float64(r.Home.Files.Size()),
			"ramet_open_calls default":                  1,
			"ramet_requests_total spawn default 201":    1,
			"ramet_request_seconds spawn default":       1,
			"ramet_events_total default branch.spawned": 2,
		} {
			Equal(t, series, got[series], want)
		}
	})
}
