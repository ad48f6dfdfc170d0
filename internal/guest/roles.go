package guest

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/guest/job"
	"github.com/ramet-vm/ramet/internal/guest/sftp"
	"github.com/ramet-vm/ramet/internal/guest/survey"
	"github.com/ramet-vm/ramet/internal/guest/trace"
)

// self is this program, which is on no file system that the guest can see.
const self = "/proc/self/exe"

// The names under which the agent runs itself again.
const (
	jobRole   = "ramet-job"
	sftpRole  = "ramet-sftp"
	traceRole = "ramet-trace"
	// systemd spares a name with @ when it shuts down.
	agentRole = "@ramet-agent"
)

var isInit = os.Getpid() == 1

// ErrOutside means that the program was not started by a guest's kernel or agent.
var ErrOutside = errors.New("it runs only inside a Ramet VM. The command that you want is ramet")

// Main plays the part that its arguments name. As process 1 it returns only on failure.
func Main(args []string) error {
	switch {
	case isInit:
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
	case args[0] == traceRole:
		return recordTrace(args[1], args[2])
	case len(args) == 4 && args[1] == guestproto.SurveyArgument && os.Getenv(guestproto.SurveyVariable) != "":
		return writeSurvey(args[2], args[3])
	case len(args) == 4 && args[1] == "-q" && args[2] == "--": // as the kernel calls modprobe
		return modprobe(args[3])
	}
	return ErrOutside
}

func recordTrace(process, path string) error {
	pid, _ := strconv.Atoi(process)
	_ = os.Mkdir(guestproto.TraceFolder, 0o700) // unless it is there
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(trace.Record(pid, file), file.Close())
}

func writeSurvey(name, workDir string) error {
	survey.Hold()
	_ = syscall.Kill(os.Getppid(), syscall.SIGCONT) // the agent, which need not be process 1
	if within := os.Getenv(guestproto.SurveyWithinVariable); within != "" {
		return survey.WriteWithin(os.Stdout, within)
	}
	start := guestproto.Surveyed{Home: "/"}
	if who, err := lookupUser(name); err == nil { // a command may have removed the user
		start.Home = who.Home
	}
	start.Cwd = workingFolder(&guestproto.Start{WorkDir: workDir}, start.Home)
	if err := survey.Write(os.Stdout, start); err != nil {
		return err
	}
	return sealDisk()
}

// becomeInit leaves the agent's work to a child, in a cgroup that init does not manage.
func becomeInit() error {
	const program = "/sbin/init"
	if err := unix.Access(program, unix.X_OK); err != nil {
		return fmt.Errorf("--init needs %s in the image: %w", program, err)
	}
	group, err := makeCgroup(agentGroup)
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
