package httpapi

import (
	"encoding/json"
	"net/http"
	"testing"

	"github.com/ramet-vm/ramet/api"
)

// pageReply is a reply of the routes that sign in.
type pageReply struct {
	status        int
	Ticket, Token string
}

func (s site) postWith(secret, path string) (reply pageReply) {
	s.t.Helper()
	req, err := http.NewRequestWithContext(s.t.Context(), http.MethodPost, s.URL+path, nil)
	must(s.t, err)
	req.Header.Set("Authorization", "Bearer "+secret)
	resp, err := s.Client().Do(req)
	must(s.t, err)
	defer resp.Body.Close()
	must(s.t, json.NewDecoder(resp.Body).Decode(&reply))
	reply.status = resp.StatusCode
	return reply
}

func TestRevokingAKeyEndsItsSignInsAndItsUnusedLinks(t *testing.T) {
	s := newSite(t)
	key := call[api.Key](s, "POST /orgs/default/keys", "{}", "", http.StatusOK)
	token := s.postWith(s.postWith(key.Secret, "/ui/tickets").Ticket, "/ui/token").Token
	unused := s.postWith(key.Secret, "/ui/tickets").Ticket
	call[struct{}](s, "GET /branches", "", "Authorization: Bearer "+token, http.StatusOK)

	_, revoked := s.open("DELETE /orgs/default/keys/"+key.ID, "", "")
	must(t, revoked.Close())
	call[struct{}](s, "GET /branches", "", "Authorization: Bearer "+token, http.StatusUnauthorized)
	if reply := s.postWith(unused, "/ui/token"); reply.status != http.StatusUnauthorized {
		t.Errorf("the unused link signs in: %+v", reply)
	}
}
