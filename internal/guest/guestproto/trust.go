package guestproto

// TrustVersion is the first version of the protocol that has Trust.
const TrustVersion = 3

// Trust gives the CA certificates that the guest is to trust beside its own. They replace those of
// any earlier Trust. The agent installs them before it handles the next message, and does not
// answer.
type Trust struct {
	// Certificates are in DER.
	Certificates []string
	// Hashes has, for each certificate, the eight hex digits by which OpenSSL finds it in a folder.
	// The host computes them, because the agent cannot import crypto/x509.
	Hashes []string
}

func (*Trust) kind() byte { return 34 }

func (m *Trust) fields(c *codec) {
	list(c, &m.Certificates)
	list(c, &m.Hashes)
}
