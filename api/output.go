package api

import "time"

// Stream names one of a command's two outputs.
type Stream string

// The streams.
const (
	Stdout Stream = "stdout"
	Stderr Stream = "stderr"
)

// Frame is a piece of a branch's output. It may end inside a UTF-8 character.
type Frame struct {
	Seq    uint64    `json:"seq" doc:"Counts from 1 along the branch's history."`
	ExecID string    `json:"exec_id,omitempty" doc:"Absent for what a command's children print after it has ended."`
	Stream Stream    `json:"stream" enum:"stdout,stderr"`
	Data   []byte    `json:"data"`
	Time   time.Time `json:"time"`
}

// OutputPage is a run of frames.
type OutputPage struct {
	Items   []Frame `json:"items" nullable:"false"`
	NextSeq uint64  `json:"next_seq" doc:"The after_seq of the next page. It equals head_seq on the last one."`
	HeadSeq uint64  `json:"head_seq" doc:"Where the output ends at present."`
}

// Heartbeat is the longest that a healthy stream stays silent.
const Heartbeat = 5 * time.Second

// StreamLine is one line of a stream. An empty one is a heartbeat. A stream that
// stops before a line with End or Error was cut, and can be opened again after
// the last frame that it gave.
type StreamLine struct {
	Frame  *Frame `json:"frame,omitempty"`
	Notice string `json:"notice,omitempty" doc:"For a person: why the command stands still. The stream goes on."`
	End    bool   `json:"end,omitempty" doc:"The stream is complete."`
	Exec   *Exec  `json:"exec,omitempty" doc:"The final state, at the end of an exec's stream."`
	Error  *Error `json:"error,omitempty" doc:"The stream cannot go on."`
}
