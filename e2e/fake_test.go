package e2e

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/cli"
	"github.com/ramet-vm/ramet/internal/daemon"
	"github.com/ramet-vm/ramet/internal/engine/enginetest"
	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// This file makes ramet on fake VMs. That program is a copy of the tests' own, which under the name
// "ramet" runs the real command line and daemon in place of the tests. The product has none of this.
// internal/engine/enginetest/shell.go lists the commands that a fake guest knows.

// installFake puts the program, a stand-in for the agent and an empty image in a new folder
// under dir. It returns the path of the program.
func installFake(dir string) (string, error) {
	dir = filepath.Join(dir, "fake")
	if err := os.Mkdir(dir, 0o700); err != nil {
		return "", err
	}
	self, err := os.ReadFile("/proc/self/exe")
	if err != nil {
		return "", err
	}
	for name, data := range map[string][]byte{"ramet": self, "ramet-guest": nil, "rootfs": make([]byte, store.PageSize)} {
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o700); err != nil {
			return "", err
		}
	}
	// By default the race detector delays every exit by a second, and the tests run many short commands.
	return filepath.Join(dir, "ramet"), os.Setenv("GORACE", os.Getenv("GORACE")+" atexit_sleep_ms=0")
}

func startedAsFake() bool { return filepath.Base(os.Args[0]) == "ramet" }

// fakeMain is the main function of ramet on fake VMs. It returns the exit code.
func fakeMain() int {
	vms := &enginetest.Host{}
	serveVMCount(vms)
	info, _ := vms.Booter(api.Shape{}) // A fake can boot every shape.
	rootFS := filepath.Join(filepath.Dir(must(os.Executable())), "rootfs")
	return cli.MainWithBackend(os.Args[1:], &daemon.Backend{
		Host:   vms,
		Builds: enginetest.EmptyBuilds(rootFS),
		Drivers: daemon.Drivers{
			All:    []vm.Driver{fakeDriver{info: info}},
			Checks: []api.Check{{Name: "driver", Status: api.CheckOK, Detail: "fake VMs"}},
		},
	})
}

// fakeDriver only describes the fake VMs in the daemon's status.
type fakeDriver struct {
	vm.Driver
	info vm.Info
}

func (d fakeDriver) Info() vm.Info { return d.info }

// vmCountSocket names the abstract socket at which the daemon with this pid tells how many fake VMs live.
func vmCountSocket(pid int) string { return fmt.Sprint("@ramet-fake-vms-", pid) }

func serveVMCount(vms *enginetest.Host) {
	listener := must(new(net.ListenConfig).Listen(context.Background(), "unix", vmCountSocket(os.Getpid())))
	go func() {
		for {
			conn := must(listener.Accept())
			// The test notices an answer that does not arrive.
			_, _ = fmt.Fprint(conn, len(vms.Live()))
			_ = conn.Close()
		}
	}()
}

// countFakeVMs asks the fakes themselves, so the count does not rest on the engine's own books.
func (h *host) countFakeVMs() int {
	conn, err := new(net.Dialer).DialContext(h.Context(), "unix", vmCountSocket(h.pid()))
	check(h, err)
	defer conn.Close()
	return must(strconv.Atoi(string(must(io.ReadAll(conn)))))
}
