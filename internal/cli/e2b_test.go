package cli

import "testing"

// Behind a proxy that ends TLS for the API alone, the daemon's own URL for E2B is plain HTTP.
func TestE2BIsNotPointedAtPlainHTTP(t *testing.T) {
	t.Setenv("RAMET_ALLOW_PLAINTEXT", "")
	d := newFakeDaemon(t, replies{
		"GET /v1/status": map[string]string{},
		"POST /e2b/env":  map[string]string{"E2B_API_URL": "http://ramet.example:7720"},
	})
	d.run("e2b", "env").wantFailure(t, 1, "ramet.example:7720", "--tls", "--allow-plaintext")
	if got := d.run("e2b", "env", "--allow-plaintext"); got.code != 0 {
		t.Errorf("with the flag: %+v", got)
	}
}
