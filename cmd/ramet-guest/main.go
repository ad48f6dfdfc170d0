// Ramet-guest is the agent that runs as process 1 in every Ramet VM. The daemon
// packs it into the initramfs, so it must be a static binary, installed beside
// ramet.
package main

import (
	"fmt"
	"os"

	"github.com/ramet-vm/ramet/internal/guest"
)

func main() {
	// If this is process 1, exiting makes the kernel panic, and that ends the VM.
	if err := guest.Main(os.Args); err != nil {
		fmt.Fprintln(os.Stderr, "ramet-guest:", err)
		os.Exit(1)
	}
}
