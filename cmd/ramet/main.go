// Command ramet runs commands in microVMs and commits the whole machine after
// each one. docs/cli.md is its reference.
package main

import (
	"os"

	"github.com/ramet-vm/ramet/internal/cli"
)

func main() {
	os.Exit(cli.Main(os.Args[1:]))
}
