package e2b

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/ramet-vm/ramet/api"
)

// sandboxInfo is how every reply of the REST API describes a sandbox.
type sandboxInfo struct {
	SandboxID    string            `json:"sandboxID"`
	TemplateID   string            `json:"templateID"`
	ClientID     string            `json:"clientID"`
	EnvdVersion  string            `json:"envdVersion"`
	Domain       string            `json:"domain"`
	AccessToken  string            `json:"envdAccessToken,omitempty"`
	TrafficToken string            `json:"trafficAccessToken,omitempty"`
	State        string            `json:"state"`
	StartedAt    time.Time         `json:"startedAt"`
	EndAt        time.Time         `json:"endAt"`
	CPUCount     int               `json:"cpuCount"`
	MemoryMB     int64             `json:"memoryMB"`
	DiskSizeMB   int64             `json:"diskSizeMB"`
	Metadata     map[string]string `json:"metadata,omitempty"`
	Internet     bool              `json:"allowInternetAccess"`
	Network      network           `json:"network"`
	Lifecycle    object            `json:"lifecycle"`
	// The SDKs require these two fields, which are always null.
	PausedRetention any `json:"pausedRetentionSeconds"`
	ExpiresAt       any `json:"expiresAt"`
}

// describe returns the description of the sandbox that has this record and this branch, with any
// tokens that the caller's key has obtained.
func describe(c *call, rec record, b api.Branch) sandboxInfo {
	rules := describeNetwork(b.Network, rec)
	info := sandboxInfo{
		SandboxID:   b.ID,
		TemplateID:  rec.Template,
		ClientID:    "ramet",
		EnvdVersion: envdVersion,
		Domain:      domainOf(c.Request),
		State:       "running",
		StartedAt:   rec.StartedAt,
		EndAt:       rec.EndAt,
		CPUCount:    b.Shape.VCPU,
		MemoryMB:    b.Shape.MemoryBytes / bytesPerMiB,
		DiskSizeMB:  b.Shape.DiskBytes / bytesPerMiB,
		Metadata:    rec.Metadata,
		Internet:    !slices.Contains(rules.DenyOut, allAddresses),
		Network:     rules,
		Lifecycle:   object{"autoResume": rec.AutoResume, "onTimeout": "kill"},
	}
	if rec.Paused {
		info.State = "paused"
	}
	if rec.AutoPause {
		info.Lifecycle["onTimeout"] = "pause"
	}
	if tokens, found := rec.callersGrant(c.Context()); found {
		info.AccessToken = tokens.AccessToken
		info.TrafficToken = tokens.TrafficToken
	}
	return info
}

// domainOf returns the domain under which a client reaches the ports of sandboxes, as
// PORT-SANDBOX.DOMAIN. An IP address can have no subdomains, so it is replaced by localhost, all
// of whose subdomains are the loopback.
func domainOf(r *http.Request) string {
	u := url.URL{Host: r.Host}
	if _, err := netip.ParseAddr(u.Hostname()); err == nil {
		return strings.TrimSuffix("localhost:"+u.Port(), ":")
	}
	return r.Host
}
