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
	if os.Getpid() != 1 {
		fmt.Fprintln(os.Stderr, "ramet-guest runs only inside a Ramet VM. The command that you want is ramet.")
		os.Exit(2)
	}
	// When process 1 ends the kernel panics, which ends the VM.
	fmt.Fprintln(os.Stderr, "ramet-guest:", guest.Run())
	os.Exit(1)
}
