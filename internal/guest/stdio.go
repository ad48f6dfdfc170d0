package guest

import (
	"os"
	"strconv"

	"github.com/moby/sys/user"
	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// stdio is a command's standard input, output and error. They are three pipes, or one terminal.
type stdio struct {
	// childEnds are the descriptors that the process gets as 0, 1 and 2. Each is -1 unless the
	// agent has it open.
	childEnds [3]int
	// agentEnds are the other ends of childEnds. One is nil if the agent has nothing to do with it:
	// an input of /dev/null, or the standard error of a terminal, which is read along with the
	// output.
	agentEnds [3]*os.File
	// terminal is the master side of the command's terminal, or nil for pipes.
	terminal *os.File
	// stdin is nil if the command takes no input.
	stdin   *input
	outputs []*output
	// log is nil unless the command is its image's service.
	log *serviceLog
}

// openStdio opens the standard streams that m asks for. No bytes move until startPumps.
func openStdio(link *guestproto.Link, m *guestproto.Start, account *user.ExecUser) (*stdio, error) {
	s := &stdio{childEnds: [3]int{-1, -1, -1}}
	if err := s.openEnds(m, account.Uid); err != nil {
		s.closeChildEnds()
		for _, file := range s.agentEnds {
			// Closing a nil or closed file is harmless.
			_ = file.Close()
		}
		return nil, err
	}
	if m.Stdin {
		s.stdin = &input{
			link:       link,
			handle:     m.Handle,
			file:       s.agentEnds[unix.Stdin],
			isTerminal: s.terminal != nil,
			wake:       make(chan struct{}, 1),
		}
	}
	if m.Service {
		s.log = &serviceLog{}
	}
	for number, file := range s.agentEnds {
		if number == unix.Stdin || file == nil {
			continue
		}
		s.outputs = append(s.outputs, &output{
			link:    link,
			handle:  m.Handle,
			stderr:  number == unix.Stderr,
			file:    file,
			log:     s.log,
			ended:   make(chan struct{}),
			drained: make(chan struct{}),
		})
	}
	return s, nil
}

// openEnds fills in childEnds and agentEnds. After a failure, the caller closes those that were
// opened.
func (s *stdio) openEnds(m *guestproto.Start, uid int) error {
	if m.Rows > 0 {
		if err := s.openTerminal(); err != nil {
			return err
		}
		s.resize(m.Rows, m.Cols)
	} else if err := s.openPipes(m.Stdin); err != nil {
		return err
	}
	if uid == 0 {
		return nil
	}
	// The process can open /dev/stdout and its like only if its user owns the pipe or terminal.
	for number, fd := range s.childEnds {
		if s.agentEnds[number] == nil {
			continue
		}
		if err := unix.Fchown(fd, uid, -1); err != nil {
			return err
		}
	}
	return nil
}

func (s *stdio) openPipes(wantsInput bool) error {
	var err error
	if wantsInput {
		err = s.openPipe(unix.Stdin)
	} else {
		s.childEnds[unix.Stdin], err = unix.Open("/dev/null", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	}
	if err != nil {
		return err
	}
	if err := s.openPipe(unix.Stdout); err != nil {
		return err
	}
	return s.openPipe(unix.Stderr)
}

// openPipe makes the pipe for the process's descriptor with the given number. Only the agent's end
// is non-blocking.
func (s *stdio) openPipe(number int) error {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return err
	}
	agentEnd, childEnd := ends[0], ends[1]
	if number == unix.Stdin {
		agentEnd, childEnd = childEnd, agentEnd
	}
	s.childEnds[number] = childEnd
	// NewFile uses Go's poller only for a descriptor that is non-blocking already.
	err := unix.SetNonblock(agentEnd, true)
	s.agentEnds[number] = os.NewFile(uintptr(agentEnd), "pipe")
	return err
}

func (s *stdio) openTerminal() error {
	terminal, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		return err
	}
	s.terminal = terminal
	s.agentEnds[unix.Stdin] = terminal
	s.agentEnds[unix.Stdout] = terminal

	var path string
	withDescriptor(terminal, func(fd int) { path, err = unlockTerminal(fd) })
	if err != nil {
		return err
	}
	for number := range s.childEnds {
		s.childEnds[number], err = unix.Open(path, unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
	}
	return nil
}

// unlockTerminal lets the other side of a new terminal be opened, and returns the path of that
// side.
func unlockTerminal(master int) (path string, err error) {
	if err := unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0); err != nil {
		return "", err
	}
	number, err := unix.IoctlGetInt(master, unix.TIOCGPTN)
	if err != nil {
		return "", err
	}
	return "/dev/pts/" + strconv.Itoa(number), nil
}

// resize sets the size of the terminal. It does nothing for pipes.
func (s *stdio) resize(rows, cols uint16) {
	if s.terminal == nil {
		return
	}
	withDescriptor(s.terminal, func(fd int) {
		_ = unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: rows, Col: cols})
	})
}

// closeChildEnds closes the agent's copies of the process's descriptors. Until then, the outputs
// cannot see EOF.
func (s *stdio) closeChildEnds() {
	for number, fd := range s.childEnds {
		if fd >= 0 {
			_ = unix.Close(fd)
			s.childEnds[number] = -1
		}
	}
}

// startPumps starts the goroutines that move the bytes. An output's goroutine lasts until its last
// writer is gone, which may be long after the command has ended.
func (s *stdio) startPumps() {
	for _, o := range s.outputs {
		go o.pump(s.terminal == nil)
	}
	if s.stdin != nil {
		go s.stdin.pump()
	}
}

// drain is called after the process has ended. It stops the input, and waits until all that the
// process wrote has been sent under the command's handle.
func (s *stdio) drain() {
	s.stdin.stop()
	for _, o := range s.outputs {
		o.processEnded()
	}
	for _, o := range s.outputs {
		<-o.drained
	}
}
