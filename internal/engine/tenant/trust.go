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
func (t *Trust) Certificates() trust.Set { return t.ForCommand().Certificates }

// CommandTrust is what one command is to trust.
type CommandTrust struct {
	Certificates trust.Set
	// PrivateCA says that the command may meet a CA that is not public. It may if the org has a secret,
	// or if the host trusts such a CA.
	PrivateCA bool
}

// ForCommand returns what a command that starts now is to trust. Each call looks at the host's files.
func (t *Trust) ForCommand() CommandTrust {
	ofHost, rules := t.host.Certificates(), t.rules.Current()
	return CommandTrust{
		Certificates: ofHost.With(rules.Authority.Certificate),
		PrivateCA:    len(rules.Secrets) > 0 || ofHost.HasPrivate(),
	}
}

// PEMForOlderAgent returns the PEM for an agent that must be sent its certificates with every command.
// It leaves out the public CAs, which would add much to every commit. It is empty unless PrivateCA,
// because any PEM makes such an agent point programs away from the certificates that they bring.
func (c CommandTrust) PEMForOlderAgent() string {
	if !c.PrivateCA {
		return ""
	}
	return c.Certificates.Private().PEM()
}
