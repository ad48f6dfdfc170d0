package peer_test

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/fleet/peer"
)

const shout peer.Method[string, string] = "shout"

func newNet(t *testing.T, secret string) *peer.Net {
	n, err := peer.New([]byte(secret))
	if err != nil {
		t.Fatal(err)
	}
	return n
}

func TestOnlyHostsWithTheSecretTalk(t *testing.T) {
	mux := http.NewServeMux()
	explain := func(err error) *api.Error { return api.Errorf(api.CodeNotFound, "%v", err) }
	shout.Serve(mux, explain, func(_ context.Context, in string) (string, error) {
		if in == "" {
			return "", errors.New("nothing")
		}
		return strings.ToUpper(in), nil
	})
	server := httptest.NewUnstartedServer(mux)
	server.Listener = newNet(t, "ours").Listen(server.Listener)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.Start()
	defer server.Close()
	to := api.Host{ID: "far", Address: server.Listener.Addr().String()}
	ours := newNet(t, "ours")
	if out, err := shout.Call(t.Context(), ours, to, "hi"); out != "HI" || err != nil {
		t.Errorf("a host gets %q, %v", out, err)
	}
	if _, err := shout.Call(t.Context(), ours, to, ""); api.CodeOf(err) != api.CodeNotFound {
		t.Errorf("an error arrives as %v", err)
	}
	if _, err := shout.Call(t.Context(), newNet(t, "theirs"), to, "hi"); api.CodeOf(err) != api.CodeUnavailable {
		t.Errorf("another fleet's host gets %v", err)
	}
	careless := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "https://"+to.Address+"/peer/shout", strings.NewReader(`"hi"`))
	if resp, err := careless.RoundTrip(req); err == nil {
		defer resp.Body.Close()
		t.Errorf("a client without a certificate gets %s", resp.Status)
	}
}
