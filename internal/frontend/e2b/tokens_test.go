package e2b

import (
	"encoding/json"
	"testing"
)

func TestTheFirstReleasesSandboxGetsNewTokensAndKeepsItsPortsPrivate(t *testing.T) {
	var rec record
	const stored = `{"template":"base","access_token":"old-access","traffic_token":"old-traffic","timeout_ns":1}`
	if err := json.Unmarshal([]byte(stored), &rec); err != nil {
		t.Fatal(err)
	}
	if !rec.hasPrivatePorts() || len(rec.Grants) != 0 {
		t.Fatalf("it loads as %+v", rec)
	}
	rec.addGrant(t.Context())
	tokens, _ := rec.callersGrant(t.Context())
	if tokens.AccessToken == "" || tokens.TrafficToken == "" || tokens.TrafficToken == "old-traffic" {
		t.Errorf("a key obtains %+v", tokens)
	}
}
