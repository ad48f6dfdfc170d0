package httpapi

import (
	"io"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
)

const (
	healthRoute  = "GET /healthz"
	readyRoute   = "GET /readyz"
	metricsRoute = "GET /metrics"
)

// monitorRoutes are for a service manager and Prometheus, and no part of the API.
func (s *server) monitorRoutes() {
	s.process, s.strangers = prometheus.NewRegistry(), prometheus.NewCounter(prometheus.CounterOpts{Name: "ramet_unauthorized_total", Help: "Requests without a good key."})
	s.process.MustRegister(s.strangers, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	ok := func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") }
	s.mux.HandleFunc(healthRoute, ok)
	s.mux.HandleFunc(readyRoute, func(w http.ResponseWriter, r *http.Request) {
		if s.Engine.Stopping() {
			s.refuse(r.Context(), "ready", engine.ErrStopping).write(w)
		} else if s.Engine.Draining() {
			s.refuse(r.Context(), "ready", api.Errorf(api.CodeUnavailable, "the host is drained").WithHint("`ramet fleet undrain` ends that.")).write(w)
		} else {
			ok(w, r)
		}
	})
	s.mux.HandleFunc(metricsRoute, func(w http.ResponseWriter, r *http.Request) {
		caller := engine.CallerOf(r.Context())
		series := caller.Org.Metrics()
		if caller.Key.ID == "" || caller.Key.Access == api.AccessMetrics {
			series = append(s.Engine.AllMetrics(), s.process)
		}
		promhttp.HandlerFor(series, promhttp.HandlerOpts{}).ServeHTTP(w, r)
	})
}
