package network

import (
	"io"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
)

func TestAValueIsHiddenWhereverAReplyIsSplit(t *testing.T) {
	const reply, want = "sesame-1 ses sesasesame-1sesame-1 sesame", "P ses sesaPP sesame"
	for at := range len(reply) {
		parts := io.MultiReader(strings.NewReader(reply[:at]), strings.NewReader(reply[at:]))
		got, err := io.ReadAll(&hider{ReadCloser: io.NopCloser(parts), swaps: swaps{{[]byte("sesame-1"), []byte("P")}}})
		if string(got) != want || err != nil {
			t.Errorf("split at %d: %q, %v", at, got, err)
		}
	}
}

func TestBadSecretsAreRefusedWithoutTheirValue(t *testing.T) {
	for name, req := range map[string]api.SecretRequest{
		"no name":  {Value: "sesame-1", Hosts: []string{"a.test"}},
		"PATH":     {Value: "sesame-1", Hosts: []string{"a.test"}},
		"SHORT":    {Value: "sesame", Hosts: []string{"a.test"}},
		"TWO":      {Value: "sesame\r\nX: 1", Hosts: []string{"a.test"}},
		"NO_HOST":  {Value: "sesame-1"},
		"ADDRESS":  {Value: "sesame-1", Hosts: []string{"198.51.100.1"}},
		"HAS_PORT": {Value: "sesame-1", Hosts: []string{"a.test:443"}},
	} {
		if _, err := NewSecret(name, req); api.CodeOf(err) != api.CodeInvalidRequest || strings.Contains(err.Error(), "sesame") {
			t.Errorf("%s: %v", name, err)
		}
	}
}
