package api

import "time"

// HostName is the name by which a guest reaches the host's loopback.
const HostName = "host.ramet.internal"

// StreamProtocol is the value of the Upgrade header for the operations that become a byte stream.
const StreamProtocol = "ramet-stream"

// SSHImageUser is the SSH login that stands for the image's user.
const SSHImageUser = "default"

// EgressMode says what a machine may reach without a rule.
type EgressMode string

// The egress modes.
const (
	EgressOpen      EgressMode = "open"
	EgressAllowlist EgressMode = "allowlist"
	EgressNone      EgressMode = "none"
)

// Egress holds the rules for outgoing connections of an org or of a branch. A connection must pass
// both the org's rules and the branch's.
type Egress struct {
	Mode  EgressMode `json:"mode,omitempty" enum:"open,allowlist,none" doc:"What may be reached without a rule. The default is allowlist if there is an allow rule, and open otherwise."`
	Allow []string   `json:"allow,omitempty" doc:"What may be reached. Each rule is a name, *.name, an address or a CIDR range, with an optional :port."`
	Deny  []string   `json:"deny,omitempty" doc:"What may not be reached, in the same form as allow. A deny rule wins over an allow rule."`
}

// Refusal is a name or an address that the egress rules kept a machine from reaching.
type Refusal struct {
	Target string    `json:"target" doc:"The name or the address that was refused."`
	Reason string    `json:"reason" doc:"Why it was refused."`
	Time   time.Time `json:"time" doc:"When the machine last tried to reach it."`
}

// Connection sums up all the connections that were made to one destination while a command ran.
type Connection struct {
	Protocol      string `json:"protocol" enum:"tcp,udp,dns" doc:"The protocol. The value dns stands for a lookup that was refused."`
	Name          string `json:"name,omitempty" doc:"The name that the guest looked up, or gave in its TLS hello."`
	Address       string `json:"address,omitempty" doc:"The destination, as IP:PORT. An entry with neither an address nor a name sums up all destinations past the limit."`
	Allowed       bool   `json:"allowed" doc:"Whether the egress rules allowed the connections."`
	Reason        string `json:"reason,omitempty" doc:"Why the connections were refused."`
	Count         int64  `json:"count" doc:"The number of connections."`
	SentBytes     int64  `json:"sent_bytes" doc:"The number of bytes that the guest sent."`
	ReceivedBytes int64  `json:"received_bytes" doc:"The number of bytes that the guest received."`
}

// RefusalList is a list of refusals, oldest first.
type RefusalList struct {
	Items []Refusal `json:"items" nullable:"false" doc:"The refusals."`
}

// Port is a guest's TCP port that is published on the host.
type Port struct {
	Port    int    `json:"port" doc:"The port in the guest."`
	Address string `json:"address" doc:"The address at which the daemon's host listens for it."`
}

// PublishRequest asks the host to listen for a guest's port.
type PublishRequest struct {
	Address string `json:"address,omitempty" doc:"Where to listen on the daemon's host, as IP:PORT. The default is a free port on the host's loopback."`
}

// Secret describes a value that the host puts into a guest's HTTPS requests. The guest never sees
// the value.
type Secret struct {
	Name        string   `json:"name" doc:"The name of the environment variable that holds the placeholder in every command."`
	Hosts       []string `json:"hosts" nullable:"false" doc:"The hosts to which the value may be sent."`
	Headers     []string `json:"headers,omitempty" doc:"The request headers into which the value may be put. Without any, these are the usual credential headers."`
	Placeholder string   `json:"placeholder" doc:"The text that the guest sees, and that the host replaces with the value."`
}

// CredentialHeaders returns the request headers into which a secret's value is put, unless the secret
// names its own. Servers take credentials from these, and do not store or show them as they do others.
func CredentialHeaders() []string {
	return []string{
		"Authorization", "Api-Key", "Apikey", "X-Api-Key", "X-Api-Token", "X-Auth-Key", "X-Auth-Token", "X-Access-Token",
		"X-Goog-Api-Key", "X-Amz-Security-Token", "Ocp-Apim-Subscription-Key", "Private-Token", "Job-Token", "Deploy-Token",
		"X-Vault-Token", "X-Jfrog-Art-Api", "X-Nuget-Apikey",
	}
}

// SecretList is a list of secrets, sorted by name.
type SecretList struct {
	Items []Secret `json:"items" nullable:"false" doc:"The secrets."`
}

// SecretRequest sets a secret.
type SecretRequest struct {
	Value   string   `json:"value" doc:"The secret's value. No operation ever returns it."`
	Hosts   []string `json:"hosts" doc:"The hosts to which the value may be sent. Each is a name or *.name."`
	Headers []string `json:"headers,omitempty" doc:"The request headers into which the value may be put, in place of the usual credential headers such as Authorization and X-Api-Key."`
}

// SSHKey is a public key that may open any of an org's branches.
type SSHKey struct {
	Fingerprint string `json:"fingerprint" doc:"The key's fingerprint, which identifies it."`
	Key         string `json:"key" doc:"The public key, as a line of authorized_keys."`
}

// SSHKeyRequest asks to add a public key.
type SSHKeyRequest struct {
	Key string `json:"key" doc:"The public key, as OpenSSH saves it in a .pub file, or as PuTTY does (RFC 4716)."`
}

// SSHKeys holds the public keys of the SSH server and of an org's users.
type SSHKeys struct {
	HostKey string   `json:"host_key" doc:"The server's own public key."`
	Items   []SSHKey `json:"items" nullable:"false" doc:"The keys that may open the org's branches."`
}
