package daemon

import (
	"context"
	"crypto/tls"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ramet-vm/ramet/api"
)

func TestWhichListenersOpen(t *testing.T) {
	const bothWays = "Add --tls for a certificate that Ramet makes, or --tls-cert and --tls-key for your own. " +
		"If something else protects the link, such as a VPN, give --allow-plaintext"
	for name, c := range map[string]struct {
		cfg Config
		// refusal is a part of the error or of its hint. It is empty if the listeners open.
		refusal string
	}{
		"every address":         {Config{Listen: ":0"}, bothWays},
		"every IPv4 address":    {Config{Listen: "0.0.0.0:0"}, bothWays},
		"every IPv6 address":    {Config{Listen: "[::]:0"}, bothWays},
		"only E2B is open":      {Config{Listen: "127.0.0.1:0", E2B: ":0"}, "--e2b :0 would take keys"},
		"the loopback":          {Config{Listen: "localhost:0", E2B: "127.0.0.2:0"}, ""},
		"SSH encrypts itself":   {Config{SSH: ":0"}, ""},
		"allowed":               {Config{Listen: ":0", E2B: ":0", AllowPlaintext: true}, ""},
		"TLS":                   {Config{Listen: ":0", E2B: ":0", TLS: TLSConfig{On: true}}, ""},
		"names":                 {Config{Listen: ":0", TLS: TLSConfig{Names: []string{"*.example", "::1"}}}, ""},
		"a URL as a name":       {Config{Listen: ":0", TLS: TLSConfig{Names: []string{"https://a.example"}}}, "neither a DNS name"},
		"TLS for nothing":       {Config{TLS: TLSConfig{On: true}}, "Add --listen"},
		"half of a certificate": {Config{Listen: ":0", TLS: TLSConfig{CertFile: "c"}}, "needs --tls-cert and --tls-key"},
		"missing files":         {Config{Listen: ":0", TLS: TLSConfig{CertFile: "c", KeyFile: "k"}}, "cannot use the certificate"},
		"files and names":       {Config{Listen: ":0", TLS: TLSConfig{CertFile: "c", KeyFile: "k", Names: []string{"a"}}}, "cannot add a name"},
	} {
		d := &Daemon{cfg: c.cfg, log: quiet}
		d.leaseCtx, d.endLease = context.WithCancelCause(t.Context())
		err := d.listenTCP(t.Context())
		must(t, d.close())
		refusal, isRefused := errors.AsType[*api.Error](err)
		if isRefused != (c.refusal != "") || (isRefused && !strings.Contains(refusal.Message+refusal.Hint, c.refusal)) {
			t.Errorf("%s: got %#v, want %q", name, err, c.refusal)
		}
	}
}

func TestARenewedCertificateIsServedWithoutARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, renewed := &tls.Certificate{}, &tls.Certificate{}
		failure := errors.New("the files are being replaced")
		c := &serverCertificate{log: quiet, loaded: first, loadedAt: time.Now()}
		c.load = func() (*tls.Certificate, error) { return renewed, failure }
		time.Sleep(2 * certificateReloadInterval)
		if c.current() != first {
			t.Error("a failed load replaced the certificate")
		}
		failure = nil
		time.Sleep(2 * certificateReloadInterval)
		if c.current() != renewed {
			t.Error("the old certificate is still served")
		}
	})
}
