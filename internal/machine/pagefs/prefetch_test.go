package pagefs

import "testing"

func TestATrailKeepsItsStartAndStaysBounded(t *testing.T) {
	const read = 128 << 10
	path := &trail{}
	for vm := range int64(20) {
		l := &lesson{path, max(laterLesson, firstLesson-path.bytes)}
		for i := range int64(1000) {
			l.learn(vm<<32+i*read, read)
		}
		if n := int64(len(path.reads)); path.bytes != n*read || path.bytes > maxTrail || n < firstLesson/read || path.reads[firstLesson/read-1][0] != firstLesson-read {
			t.Fatalf("after VM %d it has %d reads of %d bytes, or lost its start", vm, n, path.bytes)
		}
	}
}
