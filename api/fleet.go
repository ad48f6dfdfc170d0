package api

import (
	"regexp"
	"strings"
	"time"
)

// Host is one daemon of a fleet.
type Host struct {
	ID           string        `json:"id"`
	Region       string        `json:"region,omitempty"`
	Address      string        `json:"address" doc:"Where the other hosts reach it."`
	Version      string        `json:"version"`
	Draining     bool          `json:"draining" doc:"It takes no branch."`
	Machines     int           `json:"machines" doc:"Its resident VMs, as of its last heartbeat."`
	Load         float64       `json:"load" doc:"The memory of those, as a multiple of its own."`
	Fingerprints []Fingerprint `json:"fingerprints" nullable:"false" doc:"Those of its VMMs."`
	JoinedAt     time.Time     `json:"joined_at"`
}

// HostList is a list of hosts, by id.
type HostList struct {
	Items []Host `json:"items" nullable:"false"`
}

// HostSettings is what the operator can change of a host.
type HostSettings struct {
	Draining bool `json:"draining" doc:"True hibernates its branches, and leaves them to the other hosts."`
}

// StoreTraffic counts a host's requests for objects in S3, since it joined.
type StoreTraffic struct {
	Reads        int64 `json:"reads"`
	ReadBytes    int64 `json:"read_bytes"`
	Writes       int64 `json:"writes"`
	WrittenBytes int64 `json:"written_bytes"`
}

var regionPattern = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{0,62}$`)

// ParseRegion returns a label's plain form. It may be empty.
func ParseRegion(region string) (string, error) {
	plain := strings.ToLower(strings.TrimSpace(region))
	if plain != "" && !regionPattern.MatchString(plain) {
		return plain, Errorf(CodeInvalidRequest, "%.200q cannot name a region", region).WithHint("Use up to 63 letters, digits and . _ -.")
	}
	return plain, nil
}
