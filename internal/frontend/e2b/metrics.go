package e2b

import (
	"context"
	"math"
	"strconv"
	"time"

	"github.com/ramet-vm/ramet/api"
)

// maxSamples is how many of a sandbox's samples are kept. docs/reference/e2b.md states it.
const maxSamples = 720

// metric is one sample of what a sandbox uses.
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

// serveMetrics takes a sample, and returns those in the time that the call asks for. Samples are
// taken only on request, because regular ones would be a cost for every idle sandbox.
func (s *Server) serveMetrics(ctx context.Context, c *call, _ empty) (any, error) {
	sb, b, err := s.findWithBranch(ctx, c)
	if err != nil {
		return nil, err
	}
	start, err := unixTimeParameter(c, "start", 0)
	if err != nil {
		return nil, err
	}
	end, err := unixTimeParameter(c, "end", math.MaxInt64)
	if err != nil {
		return nil, err
	}
	if err := sb.takeSample(ctx, b.Shape); err != nil {
		return nil, err
	}

	sb.mu.Lock()
	defer sb.mu.Unlock()
	samples := []metric{}
	for _, sample := range sb.samples {
		if start <= sample.TimestampUnix && sample.TimestampUnix <= end {
			samples = append(samples, sample)
		}
	}
	return samples, nil
}

func unixTimeParameter(c *call, name string, fallback int64) (int64, error) {
	text := c.URL.Query().Get(name)
	if text == "" {
		return fallback, nil
	}
	seconds, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, invalid("start and end are Unix times, in seconds")
	}
	return seconds, nil
}

// takeSample adds a sample of the guest's load. It does nothing if the sandbox is paused, or if the
// branch sleeps and the caller's key may not wake it.
func (sb *sandbox) takeSample(ctx context.Context, shape api.Shape) error {
	now := time.Now().UTC()
	ctx, leave, err := sb.joinRun(ctx)
	if err != nil {
		return nil //nolint:nilerr // A paused sandbox still has its earlier samples.
	}
	defer leave()
	load, err := org(ctx).Files.GuestLoad(ctx, sb.id)
	if api.CodeOf(err) == api.CodeForbidden {
		return nil
	}
	if err != nil {
		return err
	}
	sample := metric{
		Timestamp:     now,
		TimestampUnix: now.Unix(),
		CPUCount:      shape.VCPU,
		CPUUsedPct:    100 * float64(load.Busy) / float64(max(load.Ticks, 1)),
		MemUsed:       load.Memory - load.Available,
		MemTotal:      load.Memory,
		MemCache:      load.Cached,
		DiskUsed:      load.DiskBytes - load.DiskAvailableBytes,
		DiskTotal:     load.DiskBytes,
	}

	sb.mu.Lock()
	defer sb.mu.Unlock()
	sb.samples = append(sb.samples, sample)
	if len(sb.samples) > maxSamples {
		sb.samples = sb.samples[1:]
	}
	return nil
}
