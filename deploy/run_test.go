// The tests here check the chart, the unit and the packages with the programs that consume them.
package deploy_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"testing"
	"time"
)

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func contains(t *testing.T, what, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("%s lacks %q:\n%s", what, want, got)
	}
}

// shell runs programs with the variables in env, beside PATH, and no others.
type shell struct {
	*testing.T
	env []string
}

func (s shell) command(ctx context.Context, args []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH")}, s.env...)
	return cmd
}

// try returns the standard output. An error holds the standard error.
func (s shell) try(args ...string) (string, error) {
	// Clean-ups run programs too, after the test's context has ended.
	ctx, cancel := context.WithTimeout(context.Background(), 15*time.Minute)
	defer cancel()
	var stderr bytes.Buffer
	cmd := s.command(ctx, args)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s%s", strings.Join(args, " "), err, out, &stderr)
	}
	return strings.TrimSpace(string(out)), err
}

func (s shell) ok(args ...string) string {
	s.Helper()
	out, err := s.try(args...)
	if err != nil {
		s.Fatal(err)
	}
	return out
}

// refuses runs a program that must fail, and say why.
func (s shell) refuses(why string, args ...string) {
	s.Helper()
	_, err := s.try(args...)
	if err == nil {
		s.Fatalf("%s succeeded, want %q", strings.Join(args, " "), why)
	}
	_, said, _ := strings.Cut(err.Error(), "\n")
	contains(s.T, "the refusal", said, why)
}

// start runs a server until the test ends, and shows the end of its log if that failed.
func (s shell) start(args ...string) *exec.Cmd {
	log := must(os.Create(filepath.Join(s.TempDir(), "log")))
	defer log.Close()
	cmd := s.command(s.Context(), args)
	cmd.Stdout = log
	cmd.Stderr = log
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	check(cmd.Start())
	s.Cleanup(func() {
		// The end of the test has killed the server, so its exit status says nothing.
		_ = cmd.Wait()
		text := must(os.ReadFile(log.Name()))
		if s.Failed() {
			s.Logf("%s ended with:\n%s", args[0], text[max(0, len(text)-2000):])
		}
	})
	return cmd
}

// until polls another process until the condition gives no error.
func until(t *testing.T, what string, condition func() error) {
	t.Helper()
	deadline := time.Now().Add(3 * time.Minute)
	for err := condition(); err != nil; err = condition() {
		if time.Now().After(deadline) {
			t.Fatalf("waiting for %s: %v", what, err)
		}
		time.Sleep(200 * time.Millisecond)
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, os.ErrNotExist)
}

// freePorts returns different ports of the loopback.
func freePorts(t *testing.T, n int) (ports []string) {
	for range n {
		listener := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
		defer listener.Close()
		ports = append(ports, fmt.Sprint(listener.Addr().(*net.TCPAddr).Port))
	}
	return ports
}
