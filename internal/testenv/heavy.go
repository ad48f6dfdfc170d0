package testenv

import "testing"

// Heavy skips a test that the lab is too slow for. The lab runs the tests with -short.
func Heavy(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("This test is too slow for the lab. `make lab HEAVY=1` runs it.")
	}
}
