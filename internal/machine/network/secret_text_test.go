package network

import (
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
)

func TestASecretsValueLosesItsByteOrderMark(t *testing.T) {
	secret, err := NewSecret("TOKEN", api.SecretRequest{Value: "\ufeffopen sésame\r\n", Hosts: []string{"a.test"}})
	if err != nil || secret.Value != "open sésame" {
		t.Errorf("got %q, %v", secret.Value, err)
	}
}

func TestASecretsValueThatWasNotUTF8IsRefused(t *testing.T) {
	for _, value := range []string{"open s\xe9same", "open s\ufffdsame"} {
		_, err := NewSecret("TOKEN", api.SecretRequest{Value: value, Hosts: []string{"a.test"}})
		if err == nil || !strings.Contains(err.Error(), "UTF-8") || strings.Contains(err.Error(), "same") {
			t.Errorf("%q gave %v", value, err)
		}
	}
}
