package webhook

import (
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

func TestAWebhooksPasswordNeedsTLS(t *testing.T) {
	for url, allowed := range map[string]bool{
		"http://a.test/": true, "https://me:sesame@a.test/": true, "http://me:sesame@a.test/": false,
		"http://me:sesame@localhost/": true, "http://me:sesame@host.ramet.internal/": true,
	} {
		err := new(Hooks).checkLink(url)
		if (err == nil) != allowed || err != nil && strings.Contains(err.Error(), "sesame") {
			t.Errorf("%s: %v", url, err)
		}
		if err := (&Hooks{AllowPlaintext: true}).checkLink(url); err != nil {
			t.Errorf("%s, on a protected link: %v", url, err)
		}
	}
}

func TestSuchAPasswordIsNeitherTakenNorSent(t *testing.T) {
	const url = "http://me:sesame@a.test/"
	h := &Hooks{transport: fakeReceivers{}}
	_, addErr := h.Add(t.Context(), api.WebhookRequest{URL: url}, "")
	_, postErr := h.post(t.Context(), api.Webhook{URL: url, Secret: newSecret()}, catalog.Delivery{})
	for _, err := range []error{addErr, postErr} {
		if err == nil || !strings.Contains(err.Error(), "in the clear") {
			t.Errorf("got %v", err)
		}
	}
}
