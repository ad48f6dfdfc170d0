package vm

import "testing"

func TestAPauseGateHoldsWorkBackUntilTheResume(t *testing.T) {
	var gate PauseGate
	runs := 0
	work := func() { runs++ }

	gate.Pause()
	resumed := gate.IfRunning(work)
	gate.Pause()
	if resumed == nil || runs != 0 {
		t.Fatalf("in a pause, the work ran %d times and the channel is %v", runs, resumed)
	}
	gate.Resume()
	select {
	case <-resumed:
	default:
		t.Error("the resume did not close the channel")
	}
	gate.Resume()
	if gate.IfRunning(work) != nil || runs != 1 {
		t.Errorf("after the resume, the work ran %d times", runs)
	}
}
