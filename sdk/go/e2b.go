package ramet

import (
	"context"
	"net/http"
)

// E2BEnv returns the three variables that point E2B's SDKs at the daemon, in the client's org.
func (c *Client) E2BEnv(ctx context.Context) (map[string]string, error) {
	given, err := call[map[string]string](ctx, c, request{method: http.MethodPost, path: "/e2b/env", patient: true})
	if err != nil {
		return nil, err
	}
	env := map[string]string{}
	for _, name := range []string{"E2B_API_URL", "E2B_SANDBOX_URL", "E2B_API_KEY"} { // a daemon sets no other in its client's shell
		env[name] = given[name]
	}
	return env, nil
}
