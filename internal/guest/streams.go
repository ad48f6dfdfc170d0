package guest

import (
	"os"
	"slices"
	"strconv"

	"github.com/moby/sys/user"
	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// streams are a command's standard input and outputs.
type streams struct {
	child    [3]int   // the descriptors that the process gets; -1 once closed
	terminal *os.File // the master side, or nil for pipes
	stdin    *input   // nil for no input
	outputs  []*output
}

func openStreams(link *guestproto.Link, m *guestproto.Start, who *user.ExecUser) (*streams, error) {
	s := &streams{child: [3]int{-1, -1, -1}}
	var ours [3]*os.File
	var err error
	if m.Rows > 0 {
		err = s.openTerminal()
		ours[0], ours[1] = s.terminal, s.terminal
		s.resize(m.Rows, m.Cols)
	} else {
		for i := 0; i < len(ours) && err == nil; i++ {
			ours[i], err = s.openPipe(i, m.Stdin)
		}
	}
	// With another owner the process could not open /dev/stdout.
	for i, fd := range s.child {
		if err == nil && who.Uid != 0 && ours[i] != nil {
			err = unix.Fchown(fd, who.Uid, -1)
		}
	}
	if err != nil {
		s.closeChildEnds()
		for _, f := range ours {
			_ = f.Close() // harmless for nil
		}
		return nil, err
	}
	if m.Stdin {
		s.stdin = &input{link: link, handle: m.Handle, file: ours[0], isTerminal: s.terminal != nil, wake: make(chan struct{}, 1)}
	}
	for i, f := range ours[1:] {
		if f != nil {
			s.outputs = append(s.outputs, &output{link: link, handle: m.Handle, stderr: i == 1, file: f, ended: make(chan struct{}), drained: make(chan struct{})})
		}
	}
	return s, nil
}

// openPipe makes the process's descriptor i, and returns the agent's end.
func (s *streams) openPipe(i int, wantsInput bool) (ours *os.File, err error) {
	if i == 0 && !wantsInput {
		s.child[0], err = unix.Open("/dev/null", unix.O_RDONLY|unix.O_CLOEXEC, 0)
		return nil, err
	}
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, err
	}
	if i == 0 {
		slices.Reverse(ends[:])
	}
	s.child[i] = ends[1]
	err = unix.SetNonblock(ends[0], true)
	return os.NewFile(uintptr(ends[0]), "pipe"), err
}

func (s *streams) openTerminal() (err error) {
	if s.terminal, err = os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0); err != nil {
		return err
	}
	var number int
	control(s.terminal, func(fd int) {
		if err = unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0); err == nil {
			number, err = unix.IoctlGetInt(fd, unix.TIOCGPTN)
		}
	})
	for i := 0; i < len(s.child) && err == nil; i++ {
		s.child[i], err = unix.Open("/dev/pts/"+strconv.Itoa(number), unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	}
	return err
}

func (s *streams) resize(rows, cols uint16) {
	if s.terminal != nil {
		control(s.terminal, func(fd int) { _ = unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: rows, Col: cols}) })
	}
}

func (s *streams) closeChildEnds() {
	for i, fd := range s.child {
		if fd >= 0 {
			_ = unix.Close(fd)
			s.child[i] = -1
		}
	}
}

// pump starts to move bytes. An output's goroutine lasts until its last writer
// is gone, which may be long after the command.
func (s *streams) pump() {
	for _, o := range s.outputs {
		go o.pump(o.file != s.terminal)
	}
	if s.stdin != nil {
		go s.stdin.pump()
	}
}

// drain returns once all that the ended process wrote has been sent as its own.
func (s *streams) drain() {
	s.stdin.stop()
	for _, o := range s.outputs {
		o.processEnded()
	}
	for _, o := range s.outputs {
		<-o.drained
	}
}
