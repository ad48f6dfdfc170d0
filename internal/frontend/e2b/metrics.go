package e2b

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/ramet-vm/ramet/api"
)

// docs/e2b.md states it.
const maxSamples = 720

type metric struct {
	Timestamp     time.Time `json:"timestamp"`
	TimestampUnix int64     `json:"timestampUnix"`
	CPUCount      int       `json:"cpuCount"`
	CPUUsedPct    float64   `json:"cpuUsedPct"`
	MemUsed       int64     `json:"memUsed"`
	MemTotal      int64     `json:"memTotal"`
	MemCache      int64     `json:"memCache"`
	DiskUsed      int64     `json:"diskUsed"`
	DiskTotal     int64     `json:"diskTotal"`
}

// metrics takes a sample when it is asked, since regular ones would cost every idle sandbox.
func (s *Server) metrics(ctx context.Context, c *call, _ empty) (any, error) {
	b, row, err := s.lookup(ctx, c)
	if err != nil {
		return nil, err
	}
	start, err := strconv.ParseInt(cmp.Or(c.URL.Query().Get("start"), "0"), 10, 64)
	end, endErr := strconv.ParseInt(cmp.Or(c.URL.Query().Get("end"), "1000000000000"), 10, 64)
	if err != nil || endErr != nil {
		return nil, invalid("start and end are Unix times, in seconds")
	}
	now := time.Now().UTC()
	if err := b.sample(ctx, row, now); err != nil {
		return nil, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.DeleteFunc(append([]metric{}, b.samples...), func(m metric) bool { return m.TimestampUnix < start || m.TimestampUnix > end }), nil
}

func (b *sandbox) sample(ctx context.Context, row api.Branch, now time.Time) error {
	ctx, part, err := b.join(ctx)
	if err != nil {
		return nil //nolint:nilerr // one that is paused has its earlier samples
	}
	defer part()
	load, err := org(ctx).Load(ctx, b.id)
	if api.CodeOf(err) == api.CodeForbidden { // a read-only key wakes nothing
		return nil
	} else if err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.samples = append(b.samples[max(0, len(b.samples)+1-maxSamples):], metric{
		Timestamp: now, TimestampUnix: now.Unix(), CPUCount: row.Shape.VCPU, CPUUsedPct: 100 * float64(load.Busy) / float64(max(load.Ticks, 1)),
		MemUsed: load.Memory - load.Available, MemTotal: load.Memory, MemCache: load.Cached, DiskUsed: load.DiskBytes - load.DiskAvailableBytes, DiskTotal: load.DiskBytes,
	})
	return nil
}
