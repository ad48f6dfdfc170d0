package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"

	"github.com/charmbracelet/lipgloss"
)

// palette holds the styles of results, and lays out tables. The styles add nothing unless the results
// go to a terminal. None of them adapts to the background colour, because that would mean sending the
// terminal a query and waiting for its answer.
type palette struct {
	strong, faint, id, good, warn, bad lipgloss.Style
}

func newPalette(w io.Writer) palette {
	plain := lipgloss.NewRenderer(w).NewStyle()
	return palette{
		strong: plain.Bold(true),
		faint:  plain.Faint(true),
		id:     plain.Foreground(lipgloss.Color("6")),
		good:   plain.Foreground(lipgloss.Color("2")),
		warn:   plain.Foreground(lipgloss.Color("3")),
		bad:    plain.Foreground(lipgloss.Color("1")),
	}
}

// report prints a command's result: value with --json, and text without.
func (a *app) report(value any, text string) error {
	if !a.json {
		_, err := io.WriteString(a.stdout, text)
		return err
	}
	if v := reflect.ValueOf(value); v.Kind() == reflect.Slice && v.IsNil() {
		// An empty list is printed as [], and never as null.
		value = []any{}
	}
	encoder := jsonLines(a.stdout)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// reportQuietly is for a command that prints its result only with --json. It takes what a call of the
// client returns, and returns err if that is not nil.
func (a *app) reportQuietly(value any, err error) error {
	if err != nil {
		return err
	}
	return a.report(value, "")
}

// reportDone is reportQuietly for a command that has no result. With --json it prints {}.
func (a *app) reportDone(err error) error { return a.reportQuietly(struct{}{}, err) }

// jsonLines returns an encoder that writes each value on one line.
func jsonLines(w io.Writer) *json.Encoder {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder
}

// note writes a line to standard error. If that fails, there is nowhere left to report it.
func (a *app) note(format string, args ...any) {
	_, _ = fmt.Fprintf(a.stderr, format+"\n", args...)
}

// warn writes each warning to standard error.
func (a *app) warn(warnings ...string) {
	for _, warning := range warnings {
		a.note("ramet: warning: %s", escape(warning))
	}
}

// rowsOf returns a table's row for each item.
func rowsOf[T any](items []T, row func(T) []string) [][]string {
	rows := make([][]string, len(items))
	for i, item := range items {
		rows[i] = row(item)
	}
	return rows
}

// table lays out rows of plain text under a header, and escapes every cell.
func (p palette) table(header []string, rows [][]string) string {
	all := [][]string{p.header(header)}
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = escape(cell)
		}
		all = append(all, cells)
	}
	return columns(all)
}

func (p palette) header(titles []string) []string {
	cells := make([]string, len(titles))
	for i, title := range titles {
		cells[i] = p.faint.Render(title)
	}
	return cells
}

// fields lays out alternating names and values, a pair to a line. It escapes
// the values, and leaves out the pairs whose value is empty.
func (p palette) fields(pairs ...string) string {
	var rows [][]string
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" {
			rows = append(rows, []string{p.faint.Render(pair[0]), escape(pair[1])})
		}
	}
	return columns(rows)
}

// columns aligns cells, which may be styled and must be escaped already. The
// last cell of a row does not widen its column.
func columns(rows [][]string) string {
	const gap = 2
	widths := map[int]int{}
	for _, row := range rows {
		for i, cell := range row[:len(row)-1] {
			widths[i] = max(widths[i], lipgloss.Width(cell))
		}
	}
	var text strings.Builder
	for _, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			line.WriteString(cell)
			line.WriteString(strings.Repeat(" ", max(widths[i]-lipgloss.Width(cell), 0)+gap))
		}
		text.WriteString(strings.TrimRight(line.String(), " ") + "\n")
	}
	return text.String()
}
