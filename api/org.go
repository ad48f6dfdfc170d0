package api

import "time"

// DefaultOrg is the org that every daemon has.
const DefaultOrg = "default"

// OrgHeader is the header that names the org in which the operator acts.
const OrgHeader = "Ramet-Org"

// Resources is an amount of each thing that an org has a quota for.
type Resources struct {
	VCPU        int   `json:"vcpu" doc:"The vCPUs of running and suspended machines."`
	MemoryBytes int64 `json:"memory_bytes" doc:"The memory of running and suspended machines, in bytes."`
	StoredBytes int64 `json:"stored_bytes" doc:"The stored pages, images and output, in bytes."`
}

// Quotas is the most that an org may use. Zero means no limit.
type Quotas struct {
	Resources
	RequestsPerSecond int `json:"requests_per_second" doc:"The requests per second from all of the org's keys together."`
}

// Org is a tenant, with its own branches, tags, images, secrets and keys.
type Org struct {
	ID          string    `json:"id" doc:"The org's id."`
	Quotas      Quotas    `json:"quotas" doc:"The most that the org may use."`
	Used        Resources `json:"used" doc:"What the org uses now."`
	Trusted     bool      `json:"trusted" doc:"Whether the org may open the host's addresses and private ones with its own rules, and publish ports on any address."`
	Reach       []string  `json:"reach" nullable:"false" doc:"The addresses, otherwise closed, that the operator has opened to the org."`
	KeepEndedMS int64     `json:"keep_ended_ms,omitempty" doc:"An E2B sandbox that was killed or timed out is released after this many milliseconds."`
	CreatedAt   time.Time `json:"created_at" doc:"When the org was made."`
}

// OrgList is a list of orgs, sorted by id.
type OrgList struct {
	Items []Org `json:"items" nullable:"false" doc:"The orgs."`
}

// OrgSettings are what the operator chooses for an org. A setting that is left out stays as it is.
type OrgSettings struct {
	VCPU              *int      `json:"vcpu,omitempty" minimum:"0" maximum:"1000000" doc:"The quota of vCPUs over running and suspended machines. Zero means no limit."`
	MemoryBytes       *int64    `json:"memory_bytes,omitempty" minimum:"0" maximum:"1125899906842624" doc:"The quota of memory over running and suspended machines, in bytes. Zero means no limit."`
	StoredBytes       *int64    `json:"stored_bytes,omitempty" minimum:"0" maximum:"1125899906842624" doc:"The quota of stored pages, images and output, in bytes. Zero means no limit."`
	RequestsPerSecond *int      `json:"requests_per_second,omitempty" minimum:"0" maximum:"1000000" doc:"The quota of requests per second from all of the org's keys together. Zero means no limit."`
	Trusted           *bool     `json:"trusted,omitempty" doc:"Lets the org open the host's addresses and private ones with its own rules, and publish ports on any address."`
	Reach             *[]string `json:"reach,omitempty" doc:"The addresses, otherwise closed, to open to the org. Each is written as an egress rule."`
	KeepEndedMS       *int64    `json:"keep_ended_ms,omitempty" minimum:"0" maximum:"31536000000" doc:"Releases an E2B sandbox this many milliseconds after it was killed or timed out. Zero means never."`
}

// OrgRequest asks for a new org.
type OrgRequest struct {
	ID string `json:"id" doc:"The org's id, which is up to 63 letters, digits and hyphens."`
	OrgSettings
}

// Access is what a key may do.
type Access string

// The kinds of access.
const (
	// AccessFull allows everything in the key's org.
	AccessFull Access = "full"
	// AccessReadOnly allows GET requests that do not wake a branch.
	AccessReadOnly Access = "read-only"
	// AccessMetrics allows only /metrics, where it shows every org.
	AccessMetrics Access = "metrics"
)

// Key is an API key.
type Key struct {
	ID        string    `json:"id" doc:"The key's id, which is not secret."`
	Org       string    `json:"org" doc:"The id of the org that the key belongs to."`
	Name      string    `json:"name" doc:"A note on whose key it is."`
	Access    Access    `json:"access" enum:"full,read-only,metrics" doc:"What the key may do. A full key may do anything in its org. A read-only key may make GET requests, and wakes no branch. A metrics key may only read /metrics, for every org."`
	Secret    string    `json:"secret,omitempty" doc:"The secret to send as the bearer. Only the reply that makes the key has it."`
	CreatedAt time.Time `json:"created_at" doc:"When the key was made."`
}

// KeyList is a list of keys, oldest first.
type KeyList struct {
	Items []Key `json:"items" nullable:"false" doc:"The keys."`
}

// KeyRequest asks for an API key.
type KeyRequest struct {
	Name   string `json:"name,omitempty" maxLength:"128" doc:"A note on whose key it is."`
	Access Access `json:"access,omitempty" enum:"full,read-only,metrics" doc:"What the key may do. The default is full."`
}
