// Package web holds the web page, as Vite built it from this folder.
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
	page, _ := fs.Sub(dist, "dist/page") // the name is valid
	return page
}
