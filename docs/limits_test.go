// The tests here keep the manual in step with the code.
package docs_test

import (
	"flag"
	"fmt"
	"go/constant"
	"os"
	"strconv"
	"strings"
	"testing"
	"text/template"
	"time"
)

var update = flag.Bool("update", false, "rewrite reference/limits.md")

// TestTheLimitsPageIsCurrent fills limits.tmpl with the values that the code enforces, and
// compares the result with reference/limits.md.
func TestTheLimitsPageIsCurrent(t *testing.T) {
	source, err := readSource("api", "internal")
	if err != nil {
		t.Fatal(err)
	}
	layout, err := template.New("limits.tmpl").Funcs(template.FuncMap{
		"constant": source.constant,
		"tag":      source.tag,
		"times":    func(factor, n int64) int64 { return factor * n },
		"count":    formatCount,
		"size":     formatSize,
		"duration": formatDuration,
	}).ParseFiles("limits.tmpl")
	if err != nil {
		t.Fatal(err)
	}
	var page strings.Builder
	if err := layout.Execute(&page, nil); err != nil {
		t.Fatalf("%v\nIf the declaration was renamed or moved, correct that line of docs/limits.tmpl.", err)
	}

	const path = "reference/limits.md"
	if *update {
		if err := os.WriteFile(path, []byte(page.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	committed, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if string(committed) != page.String() {
		t.Errorf("docs/%s is stale. Run `go test ./docs -update`.", path)
	}
}

// formatCount separates thousands with commas.
func formatCount(n int64) string {
	if n < 1000 {
		return strconv.FormatInt(n, 10)
	}
	return fmt.Sprintf("%s,%03d", formatCount(n/1000), n%1000)
}

// formatSize uses the largest unit that gives a whole number, so that it never rounds a limit.
func formatSize(bytes int64) string {
	for _, unit := range []string{"TiB", "GiB", "GB", "MiB", "KiB"} {
		size, _ := constant.Int64Val(importedConstants["units."+unit])
		if bytes%size == 0 {
			return formatCount(bytes/size) + " " + unit
		}
	}
	return formatCount(bytes) + " bytes"
}

// formatDuration uses the largest unit that gives a whole number.
func formatDuration(nanoseconds int64) string {
	units := []struct {
		name   string
		length time.Duration
	}{{"day", 24 * time.Hour}, {"hour", time.Hour}, {"minute", time.Minute}, {"second", time.Second}}
	d := time.Duration(nanoseconds)
	for _, unit := range units {
		if d == unit.length {
			return "1 " + unit.name
		}
		if d%unit.length == 0 {
			return formatCount(int64(d/unit.length)) + " " + unit.name + "s"
		}
	}
	return d.String()
}
