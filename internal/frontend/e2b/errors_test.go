package e2b

import (
	"net/http"
	"testing"

	"github.com/ramet-vm/ramet/api"
)

func TestWhatTheHostLacksIsNoInternalError(t *testing.T) {
	for _, code := range []api.Code{api.CodeUnavailable, api.CodeStoreUnavailable, api.CodeNoHost, api.CodeMissingTool} {
		if got := translate(api.Errorf(code, "not now"), false); got.Code != http.StatusServiceUnavailable {
			t.Errorf("%s has status %d, want %d", code, got.Code, http.StatusServiceUnavailable)
		}
	}
}
