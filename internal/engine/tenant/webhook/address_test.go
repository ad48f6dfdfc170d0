package webhook

import (
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
)

func TestAWebhooksPasswordNeedsTLS(t *testing.T) {
	for url, allowed := range map[string]bool{
		"http://a.test/": true, "https://me:sesame@a.test/": true, "http://me:sesame@a.test/": false,
		"http://me:sesame@localhost/": true, "http://me:sesame@host.ramet.internal/": true,
	} {
		_, err := parseRequest(api.WebhookRequest{URL: url})
		if (err == nil) != allowed || err != nil && strings.Contains(err.Error(), "sesame") {
			t.Errorf("%s: %v", url, err)
		}
	}
}
