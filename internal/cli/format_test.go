package cli

import (
	"testing"

	"github.com/ramet-vm/ramet/api"
)

func TestFormats(t *testing.T) {
	exit := func(o api.Outcome) string {
		text, _ := formatOutcome(o)
		return text
	}
	for _, c := range []struct{ got, want string }{
		{escape(`plain 'é' "日本" \n 👩‍💻`), `plain 'é' "日本" \n 👩‍💻`},
		{escape("a\nb\r\t\x00\x7f"), `a\nb\r\t\x00\x7f`},
		{escape("\x1b]0;title\a\u009b2J"), `\x1b]0;title\a\u009b2J`},
		{escape("a\u202eb\u2028c\u2066"), `a\u202eb\u2028c\u2066`},
		{escape("\x9b2J"), "\ufffd2J"},
		{clip("abcde", 5), "abcde"},
		{clip("abcdef", 5), "abcd…"},
		{clip("日本語です", 6), "日本…"},
		{clip("a\nbcdef", 5), `a\nb…`},
		{formatSize(0), "0 B"},
		{formatSize(1023), "1023 B"},
		{formatSize(4 << 30), "4 GiB"},
		{formatMillis(0.26), "0.3ms"},
		{formatMillis(12.4), "12ms"},
		{formatMillis(1540), "1.5s"},
		{formatMillis(61_400), "1m1s"},
		{formatShape(api.Shape{VCPU: 1, MemoryBytes: 1 << 30, DiskBytes: 2 << 30, MaxVCPU: 1}), "1 vCPU, 1 GiB memory, 2 GiB disk"},
		{formatShape(api.Shape{VCPU: 1, MaxVCPU: 4}), "1 vCPU, 0 B memory, 0 B disk (at most 4 vCPU, 0 B memory)"},
		{exit(api.Outcome{}), ""},
		{exit(api.Outcome{ExitCode: new(124), TimedOut: true, Signal: "SIGKILL"}), "124 (timed out)"},
		{exit(api.Outcome{ExitCode: new(137), OutOfMemory: true, Signal: "SIGKILL"}), "137 (out of memory)"},
		{exit(api.Outcome{ExitCode: new(137), Signal: "SIGKILL"}), "137 (SIGKILL)"},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}
