package cli

import (
	"maps"
	"testing"

	"github.com/ramet-vm/ramet/api"
)

// checkParser gives parse the spellings of each good value, and the bad ones,
// which it must refuse with code and a hint.
func checkParser[T comparable](t *testing.T, parse func(string) (T, error), good map[T][]string, code api.Code, bad ...string) {
	t.Helper()
	for want, spellings := range good {
		for _, s := range spellings {
			if got, err := parse(s); got != want || err != nil {
				t.Errorf("%q: got %v, %v; want %v", s, got, err, want)
			}
		}
	}
	for _, s := range bad {
		if got, err := parse(s); api.CodeOf(err) != code || asAPIError(err, "").Hint == "" {
			t.Errorf("%q: got %v, %#v; want %s with a hint", s, got, err, code)
		}
	}
}

func TestParseSize(t *testing.T) {
	checkParser(t, parseSize, map[int64][]string{
		4 << 30:    {"4G", "4g", "4GiB", "4gb", "4GB", "4Gi", "4 GiB", " 4\tG ", "4G\r", "4096M", "4294967296"},
		1536 << 20: {"1.5G", "1.5 gib\r\n"},
		512 << 20:  {"512M", ".5G"},
		1 << 40:    {"1T"},
	}, api.CodeInvalidShape, "", "G", "0", "0G", "-4G", "4X", "4i", "4GG", "1,5G", "1 5G", "four", "0.1", "1e30G", "8192P", "Inf")
}

func TestParseMillis(t *testing.T) {
	checkParser(t, parseMillis, map[int64][]string{
		30_000:    {"30s", "30", "30S", "30 s", "30s\r", "0.5m"},
		5_400_000: {"1h30m", "90M", "90min", "0.0625d"},
		1:         {"1ms", "1ns", "0.0001"},
		2:         {"1001us"},
	}, api.CodeInvalidRequest, "", "0", "-1s", "soon", "1w", "1 5", "NaN", "inf", "99999999999h")
}

func TestParseCount(t *testing.T) {
	checkParser(t, parseCount(api.CodeInvalidShape), map[int][]string{8: {"8", "08", " 8\r"}},
		api.CodeInvalidShape, "", "0", "-1", "1.5", "two", "99999999999999999999")
}

func TestParseSeq(t *testing.T) {
	checkParser(t, parseSeq, map[uint64][]string{0: {"0"}, 10: {"010", "10\r"}}, api.CodeInvalidRequest, "", "-1", "1.0")
}

func TestParseSignal(t *testing.T) {
	checkParser(t, parseSignal, map[string][]string{
		"TERM": {"TERM", "term", "SIGTERM", "sigterm\r"},
		"9":    {"9", "09", "+9"},
		"64":   {"64"},
	}, api.CodeInvalidRequest, "", "SIG", "0", "65", "-9", "TERMINATE")
}

func TestParseChoice(t *testing.T) {
	checkParser(t, parseChoice(api.KindExec, api.KindManual), map[api.Kind][]string{api.KindExec: {"exec", " EXEC\r"}},
		api.CodeInvalidRequest, "", "exe", "spawn")
}

func TestEnvKeepsValuesExactly(t *testing.T) {
	t.Setenv("PASSED", "from here")
	var got map[string]string
	for _, s := range []string{"A=first", "A=x=y, z ", " EMPTY=", "PASSED\r"} {
		if err := intoEnv(&got)(s); err != nil {
			t.Errorf("%q: %v", s, err)
		}
	}
	if want := map[string]string{"A": "x=y, z ", "EMPTY": "", "PASSED": "from here"}; !maps.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
