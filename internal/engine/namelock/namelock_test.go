package namelock

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestHoldersOfOneNameTakeTurnsAndOthersDoNotWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var locks Locks
		var holders sync.WaitGroup
		start := time.Now()
		for _, name := range []string{"a", "a", "a", "b", "b", "c"} {
			holders.Go(func() {
				unlock := locks.Lock(name)
				defer unlock()
				time.Sleep(time.Second)
			})
		}
		holders.Wait()
		if took := time.Since(start); took != 3*time.Second {
			t.Errorf("the holders took %v, want the three turns of the name a", took)
		}
		if len(locks.held) != 0 {
			t.Errorf("names that nobody holds are kept: %v", locks.held)
		}
	})
}
