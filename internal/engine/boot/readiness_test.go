package boot

import (
	"testing"
	"time"
)

func TestTimeInWhichAServiceIsBusyDoesNotCountAgainstIt(t *testing.T) {
	began := time.Now()
	usage := serviceUsage{measuredAt: began}
	usage.add(50*time.Millisecond, began.Add(time.Second))
	usage.add(30*time.Second, began.Add(61*time.Second))
	usage.add(30*time.Second, began.Add(63*time.Second))
	if usage.idle != 3*time.Second || usage.busyAt.Sub(began) != 61*time.Second {
		t.Errorf("idle for %v, and last busy after %v", usage.idle, usage.busyAt.Sub(began))
	}
}
