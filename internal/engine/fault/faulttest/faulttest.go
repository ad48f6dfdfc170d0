// Package faulttest checks the errors that users get. Only tests import it.
package faulttest

import (
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
)

// Must ends the test if there is an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// WantRefusal fails the test unless err has a code, a hint, and a message that contains about.
func WantRefusal(t testing.TB, err error, code api.Code, about string) {
	t.Helper()
	if err == nil {
		t.Errorf("got no error, want %s about %.80q", code, about)
	} else if e := fault.Explain(err); e.Code != code || !strings.Contains(e.Message, about) || e.Hint == "" {
		t.Errorf("got %s %.300q with the hint %q, want %s about %.80q", e.Code, e.Message, e.Hint, code, about)
	}
}
