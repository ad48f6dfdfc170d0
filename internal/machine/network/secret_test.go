package network

import (
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
)

func TestBadSecretsAreRefusedWithoutTheirValue(t *testing.T) {
	for name, req := range map[string]api.SecretRequest{
		"no name":  {Value: "sesame-1", Hosts: []string{"a.test"}},
		"PATH":     {Value: "sesame-1", Hosts: []string{"a.test"}},
		"SHORT":    {Value: "sesame", Hosts: []string{"a.test"}},
		"TWO":      {Value: "sesame\r\nX: 1", Hosts: []string{"a.test"}},
		"NO_HOST":  {Value: "sesame-1"},
		"ADDRESS":  {Value: "sesame-1", Hosts: []string{"198.51.100.1"}},
		"HAS_PORT": {Value: "sesame-1", Hosts: []string{"a.test:443"}},
		"HEADER":   {Value: "sesame-1", Hosts: []string{"a.test"}, Headers: []string{"X-Key: sesame-1"}},
	} {
		if _, err := NewSecret(name, req); api.CodeOf(err) != api.CodeInvalidRequest || strings.Contains(err.Error(), "sesame") {
			t.Errorf("%s: %v", name, err)
		}
	}
}
