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
	Seq    uint64    `json:"seq" doc:"The frame's number, which counts from 1 along the branch's history."`
	ExecID string    `json:"exec_id,omitempty" doc:"The id of the exec that printed the frame. It is absent for what a command's children print after the command has ended."`
	Stream Stream    `json:"stream" enum:"stdout,stderr" doc:"Which of the command's two outputs the frame is from."`
	Data   []byte    `json:"data" doc:"The bytes that were printed."`
	Time   time.Time `json:"time" doc:"When the frame was recorded."`
}

// OutputPage is one page of output.
type OutputPage struct {
	Items   []Frame `json:"items" nullable:"false" doc:"The frames, oldest first."`
	NextSeq uint64  `json:"next_seq" doc:"The after_seq to pass for the next page. It equals head_seq on the last page."`
	HeadSeq uint64  `json:"head_seq" doc:"The number of the frame at which the output ends now."`
}

// Heartbeat is the longest that a healthy stream stays silent.
const Heartbeat = 5 * time.Second

// StreamLine is one line of a stream. An empty line is a heartbeat. A stream that stops before a
// line with end or error was cut off, and can be opened again after the last frame that it gave.
type StreamLine struct {
	Frame  *Frame `json:"frame,omitempty" doc:"The next frame of output."`
	Notice string `json:"notice,omitempty" doc:"Tells a person why the command stands still. The stream goes on."`
	End    bool   `json:"end,omitempty" doc:"Whether the stream is complete."`
	Exec   *Exec  `json:"exec,omitempty" doc:"The exec's final state, on the last line of an exec's stream."`
	Error  *Error `json:"error,omitempty" doc:"Why the stream cannot go on."`
}
