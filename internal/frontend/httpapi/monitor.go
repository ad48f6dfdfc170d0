package httpapi

import (
	"io"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/engine/fault"
)

var errDrained = api.Errorf(api.CodeUnavailable, "the host is drained").WithHint("`ramet fleet undrain` ends that.")

// monitorRoutes adds the routes for a service manager, a load balancer and Prometheus.
func (s *server) monitorRoutes() {
	s.unauthorized = prometheus.NewCounter(prometheus.CounterOpts{
		Name: "ramet_unauthorized_total",
		Help: "Requests without a good key.",
	})
	processMetrics := prometheus.NewRegistry()
	processMetrics.MustRegister(
		s.unauthorized,
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)

	s.handle("GET /healthz", policy{access: anyone}, serveOK)
	s.handle("GET /readyz", policy{access: anyone}, s.serveReadiness)
	s.handle("GET /metrics", policy{access: metricsKeysToo}, func(w http.ResponseWriter, r *http.Request) {
		// An org's key sees only that org's series. The operator and a metrics key see them all.
		caller := engine.CallerOf(r.Context())
		series := caller.Org.Metrics.Gatherer()
		if isOperator(caller) || caller.Key.Access == api.AccessMetrics {
			all := prometheus.Gatherers{processMetrics}
			for _, o := range s.Engine.Gate.Orgs() {
				all = append(all, o.Metrics.Gatherer())
			}
			series = all
		}
		promhttp.HandlerFor(series, promhttp.HandlerOpts{}).ServeHTTP(w, r)
	})
}

func serveOK(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") }

func (s *server) serveReadiness(w http.ResponseWriter, r *http.Request) {
	switch {
	case s.Engine.Admission.Stopping():
		s.failureOf(r.Context(), "ready", fault.ErrStopping).write(w)
	case s.Engine.Admission.Draining():
		s.failureOf(r.Context(), "ready", errDrained).write(w)
	default:
		serveOK(w, r)
	}
}
