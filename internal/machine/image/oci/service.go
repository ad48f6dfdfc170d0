package oci

import (
	"maps"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/ramet-vm/ramet/api"
)

// ServiceOf returns what a configuration says of the program that its image is made to run.
func ServiceOf(c v1.Config) api.Service {
	service := api.Service{
		Entrypoint: c.Entrypoint,
		Cmd:        c.Cmd,
		Expose:     slices.Sorted(maps.Keys(c.ExposedPorts)),
		Volumes:    slices.Sorted(maps.Keys(c.Volumes)),
		StopSignal: c.StopSignal,
	}
	if check := c.Healthcheck; check != nil && len(check.Test) > 0 {
		service.Healthcheck = &api.Healthcheck{
			Test:          check.Test,
			IntervalMS:    check.Interval.Milliseconds(),
			TimeoutMS:     check.Timeout.Milliseconds(),
			StartPeriodMS: check.StartPeriod.Milliseconds(),
			Retries:       check.Retries,
		}
	}
	return service
}
