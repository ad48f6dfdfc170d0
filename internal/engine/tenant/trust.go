package tenant

import "github.com/ramet-vm/ramet/internal/machine/trust"

// Trust says which CA certificates an org's guests trust beside their own. It is safe for concurrent
// use.
type Trust struct {
	host  *trust.Host
	rules *Rules
}

// NewTrust returns the Trust of an org on a host.
func NewTrust(host *trust.Host, rules *Rules) *Trust { return &Trust{host: host, rules: rules} }

// Certificates returns the host's certificates, and that of the org's authority.
func (t *Trust) Certificates() trust.Set {
	return t.host.Certificates().With(t.rules.Current().Authority.Certificate)
}

// ForEachCommand returns the PEM for an agent that must be sent its certificates with every command.
// It leaves out the public CAs, which would add much to every commit. It is empty if neither a secret
// nor a private CA calls for it, because such an agent then turns programs away from their own
// certificates, even in an image that has no others.
func (t *Trust) ForEachCommand() string {
	rules := t.rules.Current()
	private := t.host.Certificates().Private()
	if len(rules.Secrets) == 0 && private.Digest() == "" {
		return ""
	}
	return private.With(rules.Authority.Certificate).PEM()
}
