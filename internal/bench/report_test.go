package bench

import "testing"

func TestPercentilesAreValuesThatWereSeen(t *testing.T) {
	s := samples{}
	for i := 200; i > 0; i-- {
		s.add(commitPause, float64(i))
	}
	s.add(forkDeep, 7)
	got := [3]float64{s.percentile(commitPause, 50), s.percentile(commitPause, 99), s.percentile(forkDeep, 99)}
	if want := [3]float64{100, 198, 7}; got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestATargetIsMetUpToItsLimit(t *testing.T) {
	s := samples{commitPause: {11}, stockPause: {150}, commitGrowth: {256 << 10}, forkDeep: {1, 12, 900}, forkShallow: {10}}
	want := map[string]bool{"pause": false, "stored": true, "depth": true}
	for _, target := range s.targets() {
		if target.Met != want[target.Name] {
			t.Errorf("%+v", target)
		}
	}
}
