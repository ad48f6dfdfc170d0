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

// ownProgram is the agent's executable. It has no other path, since the disk hides the initramfs.
const ownProgram = "/proc/self/exe"

// The agent runs its own program for work that needs a separate process. These names, as argv[0],
// tell the new process which role it has.
const (
	jobRole   = "ramet-job"
	sftpRole  = "ramet-sftp"
	traceRole = "ramet-trace"
	stepRole  = "ramet-step"
	// agentRole is the agent beside an init. When systemd shuts down, it spares the processes whose
	// names start with @.
	agentRole = "@ramet-agent"
)

// initGateFD is where the agent beside an init finds its agent.initGate.
const initGateFD = 3

var isInit = os.Getpid() == 1

// ErrOutside means that the program was not started by a guest's kernel or agent.
var ErrOutside = errors.New("it runs only inside a Ramet VM. The command that you want is ramet")

// Main runs the program in the role that its process id and arguments select. In the agent's own
// role it returns only on failure.
func Main(args []string) error {
	switch {
	case args[0] == stepRole:
		// A step is process 1 too, of its own namespace.
		return serveStep(os.Stdin)
	case isInit:
		if err := boot(); err != nil {
			return err
		}
		if os.Getenv(guestproto.InitVariable) != "" {
			return startInit()
		}
		return runAgent(nil)
	case args[0] == agentRole:
		// As a subreaper, the agent inherits its commands' orphans even though it is not process 1.
		if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
			return err
		}
		syscall.CloseOnExec(initGateFD)
		return runAgent(os.NewFile(initGateFD, "init gate"))
	case args[0] == jobRole:
		uid, _ := strconv.Atoi(args[1])
		gid, _ := strconv.Atoi(args[2])
		return job.Serve(os.Stdin, uint32(uid), uint32(gid), args[3])
	case args[0] == sftpRole:
		return sftp.Serve(os.Stdin)
	case args[0] == traceRole:
		pid, _ := strconv.Atoi(args[1])
		return recordTrace(pid, args[2])
	case len(args) == 4 && args[1] == guestproto.SurveyArgument && os.Getenv(guestproto.SurveyVariable) != "":
		return writeSurvey(args[2], args[3])
	case len(args) == 4 && args[1] == "-q" && args[2] == "--":
		// The kernel calls modprobe with these arguments.
		return modprobe(args[3])
	}
	return ErrOutside
}

// recordTrace traces a process into a new file at path.
func recordTrace(pid int, path string) error {
	// The folder may exist already. Any other failure shows when the file is created.
	_ = os.Mkdir(guestproto.TraceFolder, 0o700)
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	err = trace.Record(pid, file)
	return errors.Join(err, file.Close())
}

// writeSurvey stops the guest's programs and prints a survey, as guestproto.SurveyArgument
// describes.
func writeSurvey(userName, workDir string) error {
	survey.Hold()
	// Hold also stops the agent, unless it is process 1, and the agent has to forward the survey.
	_ = syscall.Kill(os.Getppid(), syscall.SIGCONT)
	if within := os.Getenv(guestproto.SurveyWithinVariable); within != "" {
		return survey.WriteWithin(os.Stdout, within)
	}
	header := guestproto.Surveyed{Home: "/"}
	// A command may have removed the user, which must not fail the survey.
	if account, err := lookupUser(userName); err == nil {
		header.Home = account.Home
	}
	header.Cwd = workingFolder("", workDir, header.Home)
	if err := survey.Write(os.Stdout, header); err != nil {
		return err
	}
	return sealDisk()
}

// startInit replaces process 1 with the image's init. It first starts the agent as a child, in a
// cgroup that init does not manage, and waits until the agent releases it. It returns only on failure.
func startInit() error {
	const program = "/sbin/init"
	if err := unix.Access(program, unix.X_OK); err != nil {
		return fmt.Errorf("--init needs %s in the image: %w", program, err)
	}
	group, err := makeCgroup(agentGroup)
	if err != nil {
		return err
	}
	released, gate, err := os.Pipe()
	if err != nil {
		return err
	}
	_, err = syscall.ForkExec(ownProgram, []string{agentRole}, &syscall.ProcAttr{
		Env:   os.Environ(),
		Files: []uintptr{0, 1, 2, initGateFD: gate.Fd()},
		Sys:   &syscall.SysProcAttr{Setsid: true, UseCgroupFD: true, CgroupFD: group.fd},
	})
	if err != nil {
		return err
	}
	// The read ends once both copies of the gate are closed.
	_ = gate.Close()
	_, _ = released.Read(make([]byte, 1))
	err = syscall.Exec(program, []string{program}, nil)
	return fmt.Errorf("run %s: %w", program, err)
}
