package relay

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/internal/testenv"
)

func TestPeekReadsABodyAsItWasSavedAndLeavesItsBytes(t *testing.T) {
	for form, saved := range testenv.SavedForms("{\"Name\": \"Zoë\"}\n") {
		r := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", strings.NewReader(saved))
		peeked := Peek[struct{ Name string }](r, 1<<10)
		left, err := io.ReadAll(r.Body)
		if peeked.Name != "Zoë" || string(left) != saved || err != nil {
			t.Errorf("%s: peeked %q, and left %q, %v", form, peeked.Name, left, err)
		}
	}
}
