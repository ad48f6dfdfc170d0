// Package quantity reads amounts as people type them.
package quantity

import (
	"strings"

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
