package tenant

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// Metrics is one org's Prometheus series. It is safe for concurrent use.
type Metrics struct {
	registry *prometheus.Registry
	factory  promauto.Factory

	requests        *prometheus.CounterVec
	requestSeconds  *prometheus.HistogramVec
	events          *prometheus.CounterVec
	webhookAttempts *prometheus.CounterVec
	commitPause     *prometheus.HistogramVec
	recoveryPoints  prometheus.Counter
}

const namespace = "ramet"

// NewMetrics returns the series of an account's org, with gauges for its calls and quotas.
func NewMetrics(account *Account) *Metrics {
	m := &Metrics{registry: prometheus.NewRegistry()}
	m.factory = promauto.With(prometheus.WrapRegistererWith(prometheus.Labels{"org": account.catalog.ID}, m.registry))
	m.requests = m.counter("requests_total", "Requests that were answered.", "operation", "status")
	m.requestSeconds = m.histogram("request_seconds", "From a request to the end of its reply.", "operation")
	m.events = m.counter("events_total", "Events of branches.", "type")
	m.webhookAttempts = m.counter("webhook_attempts_total", "Attempts, by the state in which they left their delivery.", "state")
	m.commitPause = m.histogram("commit_pause_seconds", "How long vCPUs stood still for a commit.", "kind")
	m.recoveryPoints = m.counter("recovery_points_total", "Recovery points that were stored.").WithLabelValues()

	m.AddGauge("open_calls", "Calls and streams that keys have open.", account.openCalls.Load)
	for name, pick := range map[string]func(api.Resources) int64{
		"vcpus":        func(r api.Resources) int64 { return int64(r.VCPU) },
		"memory_bytes": func(r api.Resources) int64 { return r.MemoryBytes },
		"stored_bytes": func(r api.Resources) int64 { return r.StoredBytes },
	} {
		// Each host reports only its own machines, so that a sum over hosts is right.
		m.AddGauge("used_"+name, "What counts against the quota.", func() int64 { return pick(account.budget.UsedHere()) })
		m.AddGauge("quota_"+name, "The quota, or 0 for none.", func() int64 { return pick(account.budget.Quota()) })
	}
	return m
}

func (m *Metrics) counter(name, help string, labels ...string) *prometheus.CounterVec {
	return m.factory.NewCounterVec(prometheus.CounterOpts{Namespace: namespace, Name: name, Help: help}, labels)
}

// histogram has buckets from a millisecond to a minute.
func (m *Metrics) histogram(name, help string, labels ...string) *prometheus.HistogramVec {
	opts := prometheus.HistogramOpts{Namespace: namespace, Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(0.001, 3, 11)}
	return m.factory.NewHistogramVec(opts, labels)
}

// AddGauge adds a series whose value is read at each scrape.
func (m *Metrics) AddGauge(name, help string, read func() int64) {
	m.factory.NewGaugeFunc(prometheus.GaugeOpts{Namespace: namespace, Name: name, Help: help}, func() float64 { return float64(read()) })
}

// Gatherer returns the series, for a scrape.
func (m *Metrics) Gatherer() prometheus.Gatherer { return m.registry }

// CountRequest counts a request that was answered.
func (m *Metrics) CountRequest(operation string, status int, took time.Duration) {
	m.requests.WithLabelValues(operation, strconv.Itoa(status)).Inc()
	m.requestSeconds.WithLabelValues(operation).Observe(took.Seconds())
}

// CountWebhookAttempt counts an attempt, by the state in which it left its delivery.
func (m *Metrics) CountWebhookAttempt(state api.DeliveryState) {
	m.webhookAttempts.WithLabelValues(string(state)).Inc()
}

// CountRecoveryPoint counts a recovery point that was stored.
func (m *Metrics) CountRecoveryPoint() { m.recoveryPoints.Inc() }

// CountUpdate counts the events and the commit of an update that was written.
func (m *Metrics) CountUpdate(u catalog.Update) {
	for _, event := range u.Events {
		m.events.WithLabelValues(string(event.Type)).Inc()
	}
	if u.Commit != nil && u.Commit.Pause > 0 {
		m.commitPause.WithLabelValues(string(u.Commit.Kind)).Observe(u.Commit.Pause.Seconds())
	}
}
