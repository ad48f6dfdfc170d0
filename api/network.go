package api

import "time"

// HostName is a guest's name for the host's loopback.
const HostName = "host.ramet.internal"

// StreamProtocol is the Upgrade of the routes that become a byte stream.
const StreamProtocol = "ramet-stream"

// SSHImageUser is the SSH login that stands for the image's user.
const SSHImageUser = "default"

// EgressMode says what a machine may reach without a rule.
type EgressMode string

// The modes.
const (
	EgressOpen      EgressMode = "open"
	EgressAllowlist EgressMode = "allowlist"
	EgressNone      EgressMode = "none"
)

// Egress is the rules of an org or a branch. A connection must pass both's.
type Egress struct {
	Mode  EgressMode `json:"mode,omitempty" enum:"open,allowlist,none" doc:"By default allowlist if there is an allow rule, and otherwise open."`
	Allow []string   `json:"allow,omitempty" doc:"Each is a name, *.name, an address or a CIDR range, with an optional :port."`
	Deny  []string   `json:"deny,omitempty" doc:"As allow, over which they win."`
}

// Refusal is a name or an address that the egress rules kept a machine from.
type Refusal struct {
	Target string    `json:"target"`
	Reason string    `json:"reason"`
	Time   time.Time `json:"time" doc:"Of the last try."`
}

// Connection is all those of one command to one place.
type Connection struct {
	Protocol      string `json:"protocol" enum:"tcp,udp,dns" doc:"dns is a lookup that was refused."`
	Name          string `json:"name,omitempty" doc:"That the guest looked up, or gave in its TLS hello."`
	Address       string `json:"address,omitempty" doc:"IP:PORT. With no name either, this entry sums up those past the limit."`
	Allowed       bool   `json:"allowed"`
	Reason        string `json:"reason,omitempty" doc:"Why it was refused."`
	Count         int64  `json:"count"`
	SentBytes     int64  `json:"sent_bytes"`
	ReceivedBytes int64  `json:"received_bytes"`
}

// RefusalList is a list of refusals, oldest first.
type RefusalList struct {
	Items []Refusal `json:"items" nullable:"false"`
}

// Port is a guest's TCP port that the host listens for.
type Port struct {
	Port    int    `json:"port"`
	Address string `json:"address" doc:"On the daemon's host."`
}

// PublishRequest asks the host to listen for a guest's port.
type PublishRequest struct {
	Address string `json:"address,omitempty" doc:"IP:PORT on the daemon's host. The default is a free port on its loopback."`
}

// Secret is a value that the host puts into a guest's HTTPS requests.
type Secret struct {
	Name        string   `json:"name" doc:"The variable that holds the placeholder, in every command."`
	Hosts       []string `json:"hosts" nullable:"false"`
	Placeholder string   `json:"placeholder"`
}

// SecretList is a list of secrets, by name.
type SecretList struct {
	Items []Secret `json:"items" nullable:"false"`
}

// SecretRequest sets a secret, whose value no route gives back.
type SecretRequest struct {
	Value string   `json:"value"`
	Hosts []string `json:"hosts" doc:"Each is a name or *.name."`
}

// SSHKey is a public key that may open any of an org's branches.
type SSHKey struct {
	Fingerprint string `json:"fingerprint"`
	Key         string `json:"key" doc:"As a line of authorized_keys."`
}

// SSHKeyRequest adds a key.
type SSHKeyRequest struct {
	Key string `json:"key" doc:"The content of a .pub file."`
}

// SSHKeys is what an SSH client needs.
type SSHKeys struct {
	HostKey string   `json:"host_key" doc:"The server's own public key."`
	Items   []SSHKey `json:"items" nullable:"false"`
}
