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

// escape spells out the characters that would break a line, reorder it or
// drive a terminal.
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

// commandWidth is the most cells that a command or a message takes in a list.
const commandWidth = 60

// clip escapes s and cuts it to at most width cells.
func clip(s string, width int) string {
	if s = escape(s); lipgloss.Width(s) <= width {
		return s
	}
	return lipgloss.NewStyle().MaxWidth(width-1).Render(s) + "…"
}

// shortID is the prefix of a commit's id that lists show.
func shortID(id string) string { return id[:min(len(id), 12)] }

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

func formatTime(t time.Time) string { return t.Local().Format(time.DateTime) }

// formatCount gives "1 commit" or "2 commits".
func formatCount(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}

func formatPairs(pairs map[string]string) string {
	var words []string
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		words = append(words, key+"="+pairs[key])
	}
	return strings.Join(words, " ")
}

func formatShape(s api.Shape) string {
	text := fmt.Sprintf("%d vCPU, %s memory, %s disk", s.VCPU, formatSize(s.MemoryBytes), formatSize(s.DiskBytes))
	if s.MaxVCPU > s.VCPU || s.MaxMemoryBytes > s.MemoryBytes {
		text += fmt.Sprintf(" (at most %d vCPU, %s memory)", s.MaxVCPU, formatSize(s.MaxMemoryBytes))
	}
	if s.Init {
		text += ", init"
	}
	if s.Nested {
		text += ", nested"
	}
	if s.Dedicated {
		text += ", dedicated"
	}
	if s.GPU {
		text += ", GPU"
	}
	return text
}

// formatOutcome gives how a command ended and how long it ran. Both are empty
// if there is no outcome.
func formatOutcome(o api.Outcome) (exit, ran string) {
	if o.ExitCode == nil {
		return "", ""
	}
	exit = strconv.Itoa(*o.ExitCode)
	switch {
	case o.TimedOut:
		exit += " (timed out)"
	case o.OutOfMemory:
		exit += " (out of memory)"
	case o.Signal != "":
		exit += " (" + o.Signal + ")"
	}
	return exit, formatMillis(o.DurationMS)
}
