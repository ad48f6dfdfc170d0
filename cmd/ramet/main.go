// Command ramet runs commands in microVMs and commits the whole machine after
// each one. docs/reference/cli.md is its reference, and its code is in internal/cli.
package main

import (
	"os"

	"github.com/ramet-vm/ramet/internal/cli"
)

func main() {
	os.Exit(cli.Main(os.Args[1:]))
}
