package bench

import (
	"maps"
	"slices"
	"testing"

	"github.com/ramet-vm/ramet/api"
)

func TestPercentilesAreValuesThatWereSeen(t *testing.T) {
	s := samples{}
	for i := 200; i > 0; i-- {
		s.add(afterTrue.pause, float64(i))
	}
	s.add(forkDeep, 7)
	got := [3]float64{s.percentile(afterTrue.pause, 50), s.percentile(afterTrue.pause, 99), s.percentile(forkDeep, 99)}
	if want := [3]float64{100, 198, 7}; got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestATargetIsMetUpToItsLimitAndLeftOutIfNotMeasured(t *testing.T) {
	s := samples{
		afterTrue.pause: {11}, stockPause: {150}, commitGrowth: {64 << 10},
		forkDeep: {1, 12, 900}, forkShallow: {10}, wakeFirst: {251},
	}
	for accelerator, want := range map[string]map[string]bool{
		api.AcceleratorEmulation: {"pause": false, "stored": true, "depth": true},
		api.AcceleratorKVM:       {"fork": true, "wake_first": false, "stored": true, "depth": true},
	} {
		got := map[string]bool{}
		for _, target := range s.targets(accelerator) {
			got[target.Name] = target.Met
		}
		if !maps.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", accelerator, got, want)
		}
	}
}

func TestTheDepthCurveCoversEveryCommit(t *testing.T) {
	s := samples{}
	for i := range 11 {
		s.add(afterTrue.pause, float64(i))
		s.add(afterTrue.durable, float64(10*i))
	}
	want := []Point{{2, 0, 0}, {4, 2, 20}, {6, 4, 40}, {8, 6, 60}, {10, 8, 80}, {11, 10, 100}}
	if got := s.curves().Depth; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
