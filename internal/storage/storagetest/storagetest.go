// Package storagetest starts real Postgres and S3 servers for tests. Start with [StartPostgres] and
// [StartS3]. Both skip the test outside `make test-all`, and there fail it if the server is not installed.
package storagetest

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// Loopback is the usual address for a server.
const Loopback = "127.0.0.1"

// command returns a command that the kernel kills when the test's process ends.
func command(argv ...string) *exec.Cmd {
	cmd := exec.CommandContext(context.Background(), argv[0], argv[1:]...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// freePorts returns n free ports. They lie below the range that the kernel gives out, so no outgoing
// connection takes one before the server listens.
func freePorts(t testing.TB, n int) (ports []string) {
	t.Helper()
	for len(ports) < n {
		port := strconv.Itoa(10000 + rand.N(20000))
		if l, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:"+port); err == nil {
			defer l.Close()
			ports = append(ports, port)
		}
	}
	return ports
}

// start runs a server, and returns once a line of its log contains ready. At the end of the test the
// server gets the signal stop. The returned function ends it sooner, and waits for that.
func start(t testing.TB, server *exec.Cmd, stop syscall.Signal, ready string) (end func(syscall.Signal)) {
	t.Helper()
	log, err := server.StderrPipe()
	must(t, err)
	must(t, server.Start())
	var said strings.Builder
	up := false
	for lines := bufio.NewScanner(log); !up && lines.Scan(); {
		fmt.Fprintln(&said, lines.Text())
		up = strings.Contains(lines.Text(), ready)
	}
	ended := make(chan struct{})
	go func() {
		_, _ = io.Copy(io.Discard, log)
		// A signal ends the server, so its exit status says nothing.
		_ = server.Wait()
		close(ended)
	}()
	end = func(signal syscall.Signal) {
		// The server may have ended already.
		_ = server.Process.Signal(signal)
		<-ended
	}
	t.Cleanup(func() { end(stop) })
	if !up {
		t.Fatalf("%s did not start:\n%s", server, &said)
	}
	return end
}
