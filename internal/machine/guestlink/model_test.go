package guestlink

import (
	"strconv"
	"testing"
	"testing/synctest"

	"pgregory.net/rapid"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// linkModel is a rig beside what must have happened once its link catches up.
type linkModel struct {
	*harness
	inputs []string // by handle, less one
	exited map[uint64]bool
	sent   []guestproto.Message
	frames []frame
}

func TestAllTakesEffectOnceAndInOrderAcrossCutsAndForks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			m := &linkModel{harness: loadHarness(t, NewState(), guestproto.LinkState{}), exited: map[uint64]bool{}}
			t.Repeat(map[string]func(*rapid.T){
				"start": m.startOne, "write": m.write, "print": m.print, "exit": m.exit,
				"reconnect": m.reconnect, "fork": m.moveToFork, "": m.check,
			})
			m.connect()
			m.wantAgentReceived(0, m.sent...)
			wantEqual(t, "the log", m.log.all(), m.frames)
			wantEqual(t, "ends", m.ends.Load(), int64(len(m.exited)))
			for handle := range uint64(len(m.inputs) + 1) {
				if m.exited[handle] {
					c, _ := m.FirstEnded()
					wantEqual(t, "the next to be recorded", c.ID, idOf(handle))
					wantEqual(t, "its exit code", *c.Outcome.ExitCode, int(handle))
					m.Forget(c.ID)
				}
			}
		})
	})
}

func idOf(handle uint64) string { return "exec-" + strconv.FormatUint(handle, 10) }

var text = rapid.StringN(1, 40, -1)

func (m *linkModel) startOne(*rapid.T) {
	m.inputs = append(m.inputs, "")
	handle := uint64(len(m.inputs))
	m.start(idOf(handle))
	m.sent = append(m.sent, &guestproto.Start{Handle: handle, Line: idOf(handle), Stdin: true, Recorded: 1})
}

// drawRunning returns a command that runs, if the agent has heard of one.
func (m *linkModel) drawRunning(t *rapid.T) uint64 {
	var running []uint64
	for _, agentReceived := range m.agentReceived.all() {
		if start, ok := agentReceived.(*guestproto.Start); ok && !m.exited[start.Handle] {
			running = append(running, start.Handle)
		}
	}
	if running == nil {
		t.Skip("nothing runs")
	}
	return rapid.SampledFrom(running).Draw(t, "handle")
}

// write may repeat some input, as a client does that missed an answer.
func (m *linkModel) write(t *rapid.T) {
	handle, fresh := m.drawRunning(t), text.Draw(t, "input")
	input := &m.inputs[handle-1]
	offset, data := rapid.IntRange(Append, len(*input)).Draw(t, "offset"), fresh
	*input += fresh
	if offset != Append {
		data = (*input)[offset:]
	}
	n, err := m.Write(t.Context(), idOf(handle), int64(offset), []byte(data))
	must(t, err)
	wantEqual(t, "bytes dealt with", n, len(data))
	m.sent = append(m.sent, &guestproto.Input{Handle: handle, Data: []byte(fresh)})
}

func (m *linkModel) print(t *rapid.T) {
	out := &guestproto.Output{Stderr: rapid.Bool().Draw(t, "stderr"), Data: []byte(text.Draw(t, "output"))}
	want := frame{stream: api.Stdout, data: string(out.Data)}
	if out.Stderr {
		want.stream = api.Stderr
	}
	if !rapid.Bool().Draw(t, "orphan") {
		out.Handle = m.drawRunning(t)
		want.id = idOf(out.Handle)
	}
	m.agentSends(out)
	m.frames = append(m.frames, want)
}

func (m *linkModel) exit(t *rapid.T) {
	handle := m.drawRunning(t)
	m.agentSends(&guestproto.Exited{Handle: handle, Code: int64(handle)})
	m.exited[handle] = true
}

func (m *linkModel) reconnect(t *rapid.T) {
	bytes := rapid.OneOf(rapid.IntRange(0, 60), rapid.IntRange(48, 500), rapid.IntRange(200, 2000))
	m.connectFor(bytes.Draw(t, "to guest"), bytes.Draw(t, "to host"))
}

func (m *linkModel) moveToFork(t *rapid.T) {
	parent := m.harness
	m.harness = parent.fork()
	parent.stop()
	m.reconnect(t)
}

func (m *linkModel) check(t *rapid.T) {
	synctest.Wait()
	for i, got := range m.log.all() {
		wantEqual(t, "a frame", got, m.frames[i])
	}
}
