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

// PrivateCA reports whether guests may meet a CA that is not public. They do if the org has a secret,
// or if the host trusts such a CA.
func (t *Trust) PrivateCA() bool {
	return len(t.rules.Current().Secrets) > 0 || t.host.Certificates().HasPrivate()
}

// ForEachCommand returns the PEM for an agent that must be sent its certificates with every command.
// It leaves out the public CAs, which would add much to every commit. It is empty unless PrivateCA,
// because such an agent then turns programs away from their own certificates, even in an image that
// has no others.
func (t *Trust) ForEachCommand() string {
	if !t.PrivateCA() {
		return ""
	}
	return t.Certificates().Private().PEM()
}
