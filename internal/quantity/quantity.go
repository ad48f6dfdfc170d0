// Package quantity reads sizes and durations as people type them, such as "4 GiB" or "1.5d". Start
// with Size and Duration.
package quantity

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"
)

// JoinUnit trims s, and removes the space between a number and its unit, so that "4 GiB" becomes
// "4GiB". It does not join "1 5" into 15.
func JoinUnit(s string) string {
	if parts := strings.Fields(s); len(parts) == 2 && !strings.ContainsAny(parts[1], "0123456789.") {
		return parts[0] + parts[1]
	}
	return strings.TrimSpace(s)
}

// Size reads a positive number of bytes. Every unit is binary, so "1GB" and "1GiB" are the same.
func Size(s string) (bytes int64, ok bool) {
	s = strings.ToLower(JoinUnit(s))
	// Kubernetes writes 4Gi for 4GiB.
	if strings.HasSuffix(s, "i") {
		s += "b"
	}
	n, err := units.RAMInBytes(s)
	return n, err == nil && n > 0
}

// Duration reads a positive duration. Besides Go's units it knows "sec", "min", and "d" for days. A
// number without a unit is in seconds.
func Duration(s string) (d time.Duration, ok bool) {
	s = strings.ToLower(JoinUnit(s))
	if _, err := strconv.ParseFloat(s, 64); err == nil {
		s += "s"
	}
	s = strings.NewReplacer("min", "m", "sec", "s").Replace(s)
	if days, err := strconv.ParseFloat(strings.TrimSuffix(s, "d"), 64); err == nil {
		s = strconv.FormatFloat(24*days, 'f', -1, 64) + "h"
	}
	d, err := time.ParseDuration(s)
	return d, err == nil && d > 0
}

// Never reports whether s is one of the words that turn a limit off.
func Never(s string) bool {
	return slices.Contains([]string{"never", "off", "0"}, strings.ToLower(strings.TrimSpace(s)))
}
