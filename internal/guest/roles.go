package guest

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/job"
	"github.com/ramet-vm/ramet/internal/guest/sftp"
	"github.com/ramet-vm/ramet/internal/guestproto"
)

// self is this program, which is on no file system that the guest can see.
const self = "/proc/self/exe"

// The names under which the agent runs itself again.
const (
	jobRole  = "ramet-job"
	sftpRole = "ramet-sftp"
	// systemd spares a name with @ when it shuts down.
	agentRole = "@ramet-agent"
)

// ErrOutside means that the program was not started by a guest's kernel or agent.
var ErrOutside = errors.New("it runs only inside a Ramet VM. The command that you want is ramet")

// Main plays the part that its arguments name. As process 1 it returns only on failure.
func Main(args []string) error {
	switch {
	case os.Getpid() == 1:
		if err := boot(); err != nil {
			return err
		}
		if os.Getenv(guestproto.InitVariable) != "" {
			return becomeInit()
		}
		return serve()
	case args[0] == agentRole:
		return errors.Join(unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0), serve())
	case args[0] == jobRole:
		uid, _ := strconv.Atoi(args[1])
		gid, _ := strconv.Atoi(args[2])
		return job.Serve(os.Stdin, uint32(uid), uint32(gid), args[3])
	case args[0] == sftpRole:
		return sftp.Serve(os.Stdin)
	case len(args) == 4 && args[1] == "-q" && args[2] == "--": // as the kernel calls modprobe
		return modprobe(args[3])
	}
	return ErrOutside
}

// becomeInit leaves the agent's work to a child, in a cgroup that init does not manage.
func becomeInit() error {
	const program = "/sbin/init"
	if err := unix.Access(program, unix.X_OK); err != nil {
		return fmt.Errorf("--init needs %s in the image: %w", program, err)
	}
	group, err := makeCgroup("agent")
	if err != nil {
		return err
	}
	_, err = syscall.ForkExec(self, []string{agentRole}, &syscall.ProcAttr{
		Env: os.Environ(), Files: []uintptr{0, 1, 2}, Sys: &syscall.SysProcAttr{Setsid: true, UseCgroupFD: true, CgroupFD: group.fd},
	})
	if err != nil {
		return err
	}
	return fmt.Errorf("run %s: %w", program, syscall.Exec(program, []string{program}, nil))
}
