package ramet

import (
	"context"
)

// E2BEnv returns the three variables that point E2B's SDKs at the daemon, in the client's org.
func (c *Client) E2BEnv(ctx context.Context) (map[string]string, error) {
	given, err := call[map[string]string](ctx, c, post("/e2b/env", nil).patiently())
	if err != nil {
		return nil, err
	}
	// Callers export the result in a shell, so a daemon must not be able to set other variables.
	env := map[string]string{}
	for _, name := range []string{"E2B_API_URL", "E2B_SANDBOX_URL", "E2B_API_KEY"} {
		env[name] = given[name]
	}
	return env, nil
}
