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

// While a fleet is upgraded, a sandbox may move to a host of the first release. That host compares a
// request's tokens with these fields, so an empty field would let in a request that has no token.
func TestAHostOfTheFirstReleaseFindsTokensInEveryRecord(t *testing.T) {
	var upgraded record
	if err := json.Unmarshal([]byte(`{"access_token":"old-access","traffic_token":"old-traffic"}`), &upgraded); err != nil {
		t.Fatal(err)
	}
	private, public, fork := record{PrivatePorts: true}, record{}, upgraded
	for _, rec := range []*record{&private, &public, &fork} {
		rec.resetTokens(t.Context())
	}
	for name, rec := range map[string]record{"upgraded": upgraded, "private": private, "public": public, "fork": fork} {
		var read struct {
			AccessToken  string `json:"access_token"`
			TrafficToken string `json:"traffic_token"`
		}
		stored, _ := json.Marshal(rec)
		if err := json.Unmarshal(stored, &read); err != nil {
			t.Fatal(err)
		}
		if read.AccessToken == "" || (read.TrafficToken == "") != (name == "public") {
			t.Errorf("%s: it finds %+v", name, read)
		}
		if name == "fork" && (read.AccessToken == "old-access" || read.TrafficToken == "old-traffic") {
			t.Errorf("a fork has its parent's tokens: %+v", read)
		}
	}
}
