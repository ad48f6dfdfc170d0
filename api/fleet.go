package api

import (
	"regexp"
	"strings"
	"time"
)

// Host is one daemon of a fleet.
type Host struct {
	ID           string        `json:"id" doc:"The host's id."`
	Region       string        `json:"region,omitempty" doc:"The host's region, if it has one."`
	Address      string        `json:"address" doc:"The address at which the other hosts reach this host."`
	Version      string        `json:"version" doc:"The host's release of Ramet."`
	Draining     bool          `json:"draining" doc:"Whether the host is drained, or being drained, and so takes no branch."`
	Machines     int           `json:"machines" doc:"How many VMs the host had in memory at its last heartbeat."`
	Load         float64       `json:"load" doc:"The memory of those VMs, as a multiple of the host's own memory."`
	Fingerprints []Fingerprint `json:"fingerprints" nullable:"false" doc:"The fingerprint of each VMM that the host has."`
	JoinedAt     time.Time     `json:"joined_at" doc:"When the host joined the fleet."`
}

// HostList is a list of hosts, sorted by id.
type HostList struct {
	Items []Host `json:"items" nullable:"false" doc:"The hosts."`
}

// HostSettings is what the operator can change about a host.
type HostSettings struct {
	Draining bool `json:"draining" doc:"True hibernates the host's branches, and leaves them to the other hosts. False lets the host take branches again."`
}

// StoreTraffic counts a host's requests for objects in S3, since it joined the fleet.
type StoreTraffic struct {
	Reads        int64 `json:"reads" doc:"The number of reads."`
	ReadBytes    int64 `json:"read_bytes" doc:"The number of bytes that were read."`
	Writes       int64 `json:"writes" doc:"The number of writes."`
	WrittenBytes int64 `json:"written_bytes" doc:"The number of bytes that were written."`
}

var regionPattern = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{0,62}$`)

// ParseRegion returns a region's name in lower case and without surrounding space, or an error if
// it is not a valid name. The empty name is valid, and means no region.
func ParseRegion(region string) (string, error) {
	plain := strings.ToLower(strings.TrimSpace(region))
	if plain != "" && !regionPattern.MatchString(plain) {
		return plain, Errorf(CodeInvalidRequest, "%.200q cannot name a region", region).
			WithHint("Use up to 63 letters, digits and . _ -.")
	}
	return plain, nil
}
