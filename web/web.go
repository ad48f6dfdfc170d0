// Package web holds the web page, as Vite built it from this folder. The page's own code
// starts at src/main.ts.
package web

import (
	"embed"
	"io/fs"
)

//go:embed dist
var dist embed.FS

// Files returns the page, or nil if it was not built before this program was.
func Files() fs.FS {
	if _, err := fs.Stat(dist, "dist/page/index.html"); err != nil {
		return nil
	}
	// Sub fails only for an invalid name.
	page, _ := fs.Sub(dist, "dist/page")
	return page
}
