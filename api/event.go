package api

import "time"

// EventType says what happened to a branch.
type EventType string

// The types of event.
const (
	EventSpawned      EventType = "branch.spawned"
	EventForked       EventType = "branch.forked"
	EventRestored     EventType = "branch.restored"
	EventStateChanged EventType = "branch.state_changed"
	EventCommit       EventType = "commit.created"
)

// EventTypes lists every type of event.
var EventTypes = []EventType{EventSpawned, EventForked, EventRestored, EventStateChanged, EventCommit}

// Event is something that happened in a branch's life. The event is durable, and so is everything
// that it names.
type Event struct {
	Seq       uint64    `json:"seq" doc:"The event's number, which counts from 1 in each branch."`
	Type      EventType `json:"type" doc:"What happened: branch.spawned, branch.forked, branch.restored, branch.state_changed or commit.created. More types may be added."`
	Time      time.Time `json:"time" doc:"When it happened."`
	Org       string    `json:"org" doc:"The id of the branch's org."`
	Branch    string    `json:"branch" doc:"The branch's id."`
	Name      string    `json:"name,omitempty" doc:"The branch's name, if it has one."`
	State     State     `json:"state" enum:"running,suspended,hibernated,released" doc:"The branch's state after the event."`
	Previous  State     `json:"previous,omitempty" enum:"running,suspended,hibernated" doc:"For a change of state, the state that the branch left."`
	Reason    string    `json:"reason,omitempty" doc:"Why the branch's VM ended, if it was not asked to."`
	CommitID  string    `json:"commit_id" doc:"The id of the branch's head after the event."`
	Kind      Kind      `json:"kind,omitempty" doc:"For a new commit, its kind."`
	OutputSeq uint64    `json:"output_seq,omitempty" doc:"For a new commit, the number of the last frame of output that it holds."`
	ExecID    string    `json:"exec_id,omitempty" doc:"For a command's commit, the exec's id."`
	ExitCode  *int      `json:"exit_code,omitempty" doc:"For a command's commit, the exit code."`
}

// EventPage is one page of a branch's events.
type EventPage struct {
	Items   []Event `json:"items" nullable:"false" doc:"The events, oldest first."`
	NextSeq uint64  `json:"next_seq" doc:"The after_seq to pass for the next page. It equals head_seq on the last page."`
	HeadSeq uint64  `json:"head_seq" doc:"The number of the branch's newest event."`
}

// Subscription asks for a branch's output and events, from a given place onward.
type Subscription struct {
	ID         string `json:"id,omitempty" doc:"The client's name for the subscription. The default is the value of branch."`
	Branch     string `json:"branch" doc:"The branch to follow: its id, a unique prefix of its id, or its name."`
	AfterSeq   uint64 `json:"after_seq,omitempty" doc:"Leaves out the frames whose number is this or lower."`
	AfterEvent uint64 `json:"after_event,omitempty" doc:"Leaves out the events whose number is this or lower."`
	EventsOnly bool   `json:"events_only,omitempty" doc:"Leaves out all frames."`
}

// WatchRequest is a client's message on the WebSocket. Exactly one of its fields is set.
type WatchRequest struct {
	Subscribe   *Subscription `json:"subscribe,omitempty" doc:"Starts a subscription, which replaces any that has the same id."`
	Unsubscribe string        `json:"unsubscribe,omitempty" doc:"The id of a subscription to end."`
}

// Notice is the daemon's message on the WebSocket. An empty notice is a heartbeat.
type Notice struct {
	Subscription string `json:"subscription,omitempty" doc:"The id of the subscription that the notice is for."`
	Branch       string `json:"branch,omitempty" doc:"The id of the subscription's branch, once that is known."`
	Frame        *Frame `json:"frame,omitempty" doc:"The next frame of output."`
	Event        *Event `json:"event,omitempty" doc:"The next event."`
	End          bool   `json:"end,omitempty" doc:"Whether the subscription is over, because the branch was released or the client unsubscribed."`
	Error        *Error `json:"error,omitempty" doc:"Why the subscription is over. If the notice names no subscription, the whole socket is about to close."`
}
