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
	// When process 1 ends the kernel panics, which ends the VM.
	if err := guest.Main(os.Args); err != nil {
		fmt.Fprintln(os.Stderr, "ramet-guest:", err)
		os.Exit(1)
	}
}
