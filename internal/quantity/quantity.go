// Package quantity reads amounts as people type them.
package quantity

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"
)

// JoinUnit closes the gap between a number and its unit. "1 5" stays apart.
func JoinUnit(number string) string {
	if parts := strings.Fields(number); len(parts) == 2 && !strings.ContainsAny(parts[1], "0123456789.") {
		return parts[0] + parts[1]
	}
	return strings.TrimSpace(number)
}

// Size reads a number of bytes above zero. Every unit is binary.
func Size(s string) (bytes int64, ok bool) {
	s = strings.ToLower(JoinUnit(s))
	if strings.HasSuffix(s, "i") { // 4Gi, as Kubernetes writes it
		s += "b"
	}
	n, err := units.RAMInBytes(s)
	return n, err == nil && n > 0
}

// Duration reads one above zero, in seconds if it has no unit.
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

// Never reports whether s turns a limit off.
func Never(s string) bool {
	return slices.Contains([]string{"never", "off", "0"}, strings.ToLower(strings.TrimSpace(s)))
}
