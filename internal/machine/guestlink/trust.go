package guestlink

import (
	"context"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/trust"
)

// KeepsTrust reports whether the agent keeps the certificates that Trust gives it. An older agent
// takes certificates only with each command, in guestproto.Start.Trust.
func (s *Session) KeepsTrust() bool { return s.protocol >= guestproto.TrustVersion }

// Trust has the guest install a set of certificates before its next command. It sends nothing if
// the guest has that set already, or unless KeepsTrust.
func (s *Session) Trust(ctx context.Context, set trust.Set) error {
	return s.waitUntil(ctx, func() (bool, error) {
		if s.KeepsTrust() && s.trusted != set.Digest() {
			s.link.Send(set.Message())
			s.trusted = set.Digest()
		}
		return true, nil
	})
}
