package pagefs

import "testing"

func TestAReadLogKeepsItsStartAndStaysBounded(t *testing.T) {
	const readSize = 128 << 10
	const firstReads = firstRecordingBytes / readSize
	log := &readLog{}
	for vm := range int64(20) {
		recorder := log.newRecorder()
		for i := range int64(1000) {
			recorder.record(vm<<32+i*readSize, readSize)
		}
		count := int64(len(log.reads))
		if log.bytes != count*readSize || log.bytes > maxReadLogBytes || count < firstReads {
			t.Fatalf("after VM %d it has %d reads of %d bytes", vm, count, log.bytes)
		}
		if log.reads[firstReads-1].Offset != firstRecordingBytes-readSize {
			t.Fatalf("after VM %d it has lost its start", vm)
		}
	}
}
