package engine

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// metrics is one org's series. docs/serve.md lists them.
type metrics struct {
	registry                    *prometheus.Registry
	requests, events, attempts  *prometheus.CounterVec
	requestSeconds, commitPause *prometheus.HistogramVec
	recoveryPoints              prometheus.Counter
}

func (o *Org) newMetrics() metrics {
	registry := prometheus.NewRegistry()
	with := promauto.With(prometheus.WrapRegistererWith(prometheus.Labels{"org": o.ID()}, registry))
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Namespace: "ramet", Name: name, Help: help}, labels)
	}
	histogram := func(name, help string, labels ...string) *prometheus.HistogramVec {
		return with.NewHistogramVec(prometheus.HistogramOpts{Namespace: "ramet", Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(0.001, 3, 11)}, labels)
	}
	gauge := func(name, help string, read func() int64) {
		with.NewGaugeFunc(prometheus.GaugeOpts{Namespace: "ramet", Name: name, Help: help}, func() float64 { return float64(read()) })
	}
	gauge("machines", "Resident VMs.", o.machines.Load)
	gauge("open_calls", "Calls and streams that keys have open.", o.keyedCalls.Load)
	gauge("subscriptions", "Subscriptions on WebSockets.", o.watches.Load)
	for name, read := range map[string]func(api.Resources) int64{
		"vcpus":        func(r api.Resources) int64 { return int64(r.VCPU) },
		"memory_bytes": func(r api.Resources) int64 { return r.MemoryBytes },
		"stored_bytes": func(r api.Resources) int64 { return r.StoredBytes },
	} {
		gauge("used_"+name, "What counts against the quota.", func() int64 {
			used, _ := o.capacity.spent(&o.budget) // this host's, so that a sum over hosts is right
			used.StoredBytes = o.files.Bytes()
			return read(used)
		})
		gauge("quota_"+name, "The quota, or 0 for none.", func() int64 { return read(o.terms.Load().Quotas.Resources) })
	}
	return metrics{
		registry:       registry,
		requests:       counter("requests_total", "Requests that were answered.", "operation", "status"),
		events:         counter("events_total", "Events of branches.", "type"),
		attempts:       counter("webhook_attempts_total", "Attempts, by the state in which they left their delivery.", "state"),
		requestSeconds: histogram("request_seconds", "From a request to the end of its reply.", "operation"),
		recoveryPoints: counter("recovery_points_total", "Recovery points that were stored.").WithLabelValues(),
		commitPause:    histogram("commit_pause_seconds", "How long vCPUs stood still for a commit.", "kind"),
	}
}

func (m metrics) countAttempt(state api.DeliveryState) {
	m.attempts.WithLabelValues(string(state)).Inc()
}

func (m metrics) countUpdate(u catalog.Update) {
	for _, e := range u.Events {
		m.events.WithLabelValues(string(e.Type)).Inc()
	}
	if u.Commit != nil && u.Commit.Pause > 0 {
		m.commitPause.WithLabelValues(string(u.Commit.Kind)).Observe(u.Commit.Pause.Seconds())
	}
}

// CountRequest notes one that was answered.
func (o *Org) CountRequest(operation string, status int, took time.Duration) {
	o.metrics.requests.WithLabelValues(operation, strconv.Itoa(status)).Inc()
	o.metrics.requestSeconds.WithLabelValues(operation).Observe(took.Seconds())
}

// Metrics returns the org's series.
func (o *Org) Metrics() prometheus.Gatherer { return o.metrics.registry }

// AllMetrics returns those of every org.
func (e *Engine) AllMetrics() (all prometheus.Gatherers) {
	for _, o := range e.everyOrg() {
		all = append(all, o.Metrics())
	}
	return all
}
