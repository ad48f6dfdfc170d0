package api

import "time"

// DefaultOrg is the org that every daemon has.
const DefaultOrg = "default"

// OrgHeader names the org that the operator acts in.
const OrgHeader = "Ramet-Org"

// Resources is an amount of what an org has quotas for.
type Resources struct {
	VCPU        int   `json:"vcpu" doc:"Of resident machines."`
	MemoryBytes int64 `json:"memory_bytes" doc:"Of resident machines."`
	StoredBytes int64 `json:"stored_bytes" doc:"Pages, images and output."`
}

// Quotas is the most that an org may use. Zero is no limit.
type Quotas struct {
	Resources
	RequestsPerSecond int `json:"requests_per_second" doc:"For all of its keys together."`
}

// Org is a tenant.
type Org struct {
	ID          string    `json:"id"`
	Quotas      Quotas    `json:"quotas"`
	Used        Resources `json:"used"`
	Trusted     bool      `json:"trusted" doc:"It may open the host's and private addresses with its own rules, and publish ports on any address."`
	Reach       []string  `json:"reach" nullable:"false" doc:"The closed addresses that the operator has opened to it."`
	KeepEndedMS int64     `json:"keep_ended_ms,omitempty" doc:"An E2B sandbox that was killed or timed out is released after this long."`
	CreatedAt   time.Time `json:"created_at"`
}

// OrgList is a list of orgs, by id.
type OrgList struct {
	Items []Org `json:"items" nullable:"false"`
}

// OrgSettings are what the operator chooses for an org. Nil leaves one as it is.
type OrgSettings struct {
	VCPU              *int      `json:"vcpu,omitempty" minimum:"0" maximum:"1000000" doc:"A quota, like the next three. Zero is no limit."`
	MemoryBytes       *int64    `json:"memory_bytes,omitempty" minimum:"0" maximum:"1125899906842624"`
	StoredBytes       *int64    `json:"stored_bytes,omitempty" minimum:"0" maximum:"1125899906842624"`
	RequestsPerSecond *int      `json:"requests_per_second,omitempty" minimum:"0" maximum:"1000000"`
	Trusted           *bool     `json:"trusted,omitempty"`
	Reach             *[]string `json:"reach,omitempty" doc:"Each is written as an egress rule."`
	KeepEndedMS       *int64    `json:"keep_ended_ms,omitempty" minimum:"0" maximum:"31536000000" doc:"Release an E2B sandbox this long after its kill or timeout. Zero is never."`
}

// OrgRequest asks for a new org.
type OrgRequest struct {
	ID string `json:"id" doc:"Up to 63 letters, digits and hyphens."`
	OrgSettings
}

// Access is what a key may do.
type Access string

// The kinds of access.
const (
	AccessFull     Access = "full"
	AccessReadOnly Access = "read-only" // GET, and never a wake
	AccessMetrics  Access = "metrics"   // /metrics, for every org, and nothing else
)

// Key is an API key.
type Key struct {
	ID        string    `json:"id"`
	Org       string    `json:"org"`
	Name      string    `json:"name"`
	Access    Access    `json:"access" enum:"full,read-only,metrics"`
	Secret    string    `json:"secret,omitempty" doc:"Only in the reply that makes the key."`
	CreatedAt time.Time `json:"created_at"`
}

// KeyList is a list of keys, oldest first.
type KeyList struct {
	Items []Key `json:"items" nullable:"false"`
}

// KeyRequest asks for a key.
type KeyRequest struct {
	Name   string `json:"name,omitempty" maxLength:"128" doc:"A note on whose it is."`
	Access Access `json:"access,omitempty" enum:"full,read-only,metrics" doc:"The default is full."`
}
