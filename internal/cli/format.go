package cli

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/charmbracelet/lipgloss"
	"github.com/docker/go-units"

	"github.com/ramet-vm/ramet/api"
)

// escape spells out the characters that would break a line, reorder it or drive a terminal. Any text
// that a user or a guest chose must pass through it before it is shown.
func escape(s string) string {
	var out strings.Builder
	for _, r := range s {
		if unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control) {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// commandWidth is the most columns that a command or a message takes in a table.
const commandWidth = 60

// clip escapes s and cuts it to at most width columns.
func clip(s string, width int) string {
	if s = escape(s); lipgloss.Width(s) <= width {
		return s
	}
	return lipgloss.NewStyle().MaxWidth(width-1).Render(s) + "…"
}

// shortID returns the prefix of a commit's id that tables show.
func shortID(id string) string {
	const length = 12
	return id[:min(len(id), length)]
}

// textIf returns text if the condition holds, and otherwise "". palette.fields leaves out such a field.
func textIf(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

func formatSize(bytes int64) string {
	return units.CustomSize("%.4g %s", float64(bytes), 1024, []string{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"})
}

func formatDuration(d time.Duration) string {
	switch {
	case d < 10*time.Millisecond:
		return fmt.Sprintf("%.1fms", d.Seconds()*1000)
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	case d < time.Minute:
		return fmt.Sprintf("%.1fs", d.Seconds())
	default:
		return d.Round(time.Second).String()
	}
}

func formatMillis(ms float64) string {
	return formatDuration(time.Duration(ms * float64(time.Millisecond)))
}

func formatSeconds(seconds float64) string { return formatMillis(1000 * seconds) }

func formatTime(t time.Time) string { return t.Local().Format(time.DateTime) }

// formatCount returns a number with its noun, as in "1 commit" or "2 commits".
func formatCount(n int, singular, plural string) string {
	if n == 1 {
		return "1 " + singular
	}
	return fmt.Sprintf("%d %s", n, plural)
}

func formatPairs(pairs map[string]string) string {
	var words []string
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		words = append(words, key+"="+pairs[key])
	}
	return strings.Join(words, " ")
}

func formatShape(shape api.Shape) string {
	text := fmt.Sprintf("%d vCPU, %s memory, %s disk", shape.VCPU, formatSize(shape.MemoryBytes), formatSize(shape.DiskBytes))
	if shape.MaxVCPU > shape.VCPU || shape.MaxMemoryBytes > shape.MemoryBytes {
		text += fmt.Sprintf(" (at most %d vCPU, %s memory)", shape.MaxVCPU, formatSize(shape.MaxMemoryBytes))
	}
	if shape.Init {
		text += ", init"
	}
	if shape.Nested {
		text += ", nested"
	}
	if shape.Dedicated {
		text += ", dedicated"
	}
	if shape.GPU {
		text += ", GPU"
	}
	return text
}

// formatOutcome returns how a command ended and how long it ran. Both are empty if it has not ended
// with an exit code.
func formatOutcome(outcome api.Outcome) (exit, ran string) {
	if outcome.ExitCode == nil {
		return "", ""
	}
	exit = strconv.Itoa(*outcome.ExitCode)
	switch {
	case outcome.TimedOut:
		exit += " (timed out)"
	case outcome.OutOfMemory:
		exit += " (out of memory)"
	case outcome.Signal != "":
		exit += " (" + outcome.Signal + ")"
	}
	return exit, formatMillis(outcome.DurationMS)
}
