package e2b

import (
	"maps"
	"slices"
	"time"

	"github.com/ramet-vm/ramet/api"
)

// This file has the fields that several requests of the REST API share.

// docs/reference/e2b.md states these limits.
const (
	defaultTimeout = 5 * time.Minute
	maxTimeout     = 365 * 24 * time.Hour
)

const bytesPerMiB = 1 << 20

// timeoutOption says after how many seconds a sandbox times out.
type timeoutOption struct {
	Timeout *int64 `json:"timeout"`
}

// duration returns the timeout that is asked for, or the default.
func (o timeoutOption) duration() (time.Duration, error) {
	if o.Timeout == nil {
		return defaultTimeout, nil
	}
	if *o.Timeout < 0 || *o.Timeout > int64(maxTimeout.Seconds()) {
		return 0, invalid("a timeout is from 0 to %.0f seconds, and not %d", maxTimeout.Seconds(), *o.Timeout)
	}
	return time.Duration(*o.Timeout) * time.Second, nil
}

// sizeOption is the size of a sandbox. Zero asks for the default.
type sizeOption struct {
	CPUCount int32 `json:"cpuCount"`
	MemoryMB int32 `json:"memoryMB"`
}

func (o sizeOption) shape() api.Shape {
	return api.Shape{VCPU: int(o.CPUCount), MemoryBytes: int64(o.MemoryMB) * bytesPerMiB}
}

// memoryOption, if it is false, asks to keep only a sandbox's disk, which is not served.
type memoryOption struct {
	Memory *bool `json:"memory"`
}

const withoutMemory = "a pause, resume or snapshot without memory"

func (o memoryOption) check() error {
	if isFalse(o.Memory) {
		return notServed(withoutMemory)
	}
	return nil
}

// isFalse reports whether an optional field was given as false.
func isFalse(field *bool) bool { return field != nil && !*field }

// refuseFeatures takes features that are not served, each with whether the request asks for it.
// It returns an error for the first by name that is asked for.
func refuseFeatures(asked map[string]bool) error {
	for _, feature := range slices.Sorted(maps.Keys(asked)) {
		if asked[feature] {
			return notServed(feature)
		}
	}
	return nil
}
