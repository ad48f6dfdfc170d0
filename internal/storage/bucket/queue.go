package bucket

import (
	"context"
	"path"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	maxConcurrentUploads = 16
	retryPeriod          = time.Second
)

// uploadQueue has the files that are synced but are durable only in the spool.
type uploadQueue struct {
	// wake holds a token if a file was added since the uploader last took one.
	wake chan struct{}

	// mu guards the fields below.
	mu sync.Mutex
	// files has the oldest first, and byPath has the same files.
	files  []*spooledFile
	byPath map[string]*spooledFile
	// round is the one that is under way, or else the next.
	round *uploadRound
}

// uploadRound is one try at uploading all the files that wait.
type uploadRound struct {
	// done is closed when the round ends, and err may be read from then on.
	done chan struct{}
	err  error
}

func newUploadQueue() uploadQueue {
	return uploadQueue{
		wake:   make(chan struct{}, 1),
		byPath: map[string]*spooledFile{},
		round:  &uploadRound{done: make(chan struct{})},
	}
}

func (q *uploadQueue) add(s *spooledFile) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.files = append(q.files, s)
	q.byPath[s.path] = s
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

func (q *uploadQueue) remove(s *spooledFile) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.files = slices.DeleteFunc(q.files, func(other *spooledFile) bool { return other == s })
	delete(q.byPath, s.path)
}

// find returns the waiting file with a path, or nil.
func (q *uploadQueue) find(name string) *spooledFile {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.byPath[name]
}

// waiting returns the files in the queue, oldest first.
func (q *uploadQueue) waiting() []*spooledFile {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.Clone(q.files)
}

// roundToAwait returns the current round if any of files is still in the queue, and otherwise nil.
func (q *uploadQueue) roundToAwait(files []*spooledFile) *uploadRound {
	q.mu.Lock()
	defer q.mu.Unlock()
	if slices.ContainsFunc(files, func(s *spooledFile) bool { return q.byPath[s.path] == s }) {
		return q.round
	}
	return nil
}

// endRound gives a round's result to those who wait for it.
func (q *uploadQueue) endRound(err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.round.err = err
	close(q.round.done)
	q.round = &uploadRound{done: make(chan struct{})}
}

// Flush waits until every file that was synced before the call is uploaded. It fails if a round
// of uploads fails and leaves one of those files in the queue.
func (b *Bucket) Flush(ctx context.Context) error {
	files := b.queue.waiting()
	var lastRoundErr error
	for {
		round := b.queue.roundToAwait(files)
		if round == nil {
			return nil
		}
		if lastRoundErr != nil {
			return lastRoundErr
		}
		select {
		case <-round.done:
			lastRoundErr = round.err
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-b.lifetime.Done():
			return context.Cause(b.lifetime)
		}
	}
}

// runUploads empties the queue whenever files are added to it, until the bucket closes.
// After a failure it starts a round once every retryPeriod, however many files are added.
func (b *Bucket) runUploads() {
	failing := false
	for b.lifetime.Err() == nil {
		wake := b.queue.wake
		var retry <-chan time.Time
		if failing {
			wake = nil
			retry = time.After(retryPeriod)
		}
		select {
		case <-wake:
		case <-retry:
		case <-b.lifetime.Done():
			return
		}
		err := b.uploadAll(b.queue.waiting())
		if err != nil && !failing && b.lifetime.Err() == nil {
			b.cfg.Log.Error("cannot upload, and keep trying", "error", err)
		}
		failing = err != nil
		b.queue.endRound(err)
	}
}

// uploadAll uploads files in parallel, except that the segments of one log go one after another.
// Once an upload has failed, it starts no more.
func (b *Bucket) uploadAll(files []*spooledFile) error {
	sequences := map[string][]*spooledFile{}
	for _, s := range files {
		key := s.path
		if IsLog(s.path) {
			key = path.Dir(s.path)
		}
		sequences[key] = append(sequences[key], s)
	}
	group, untilFailure := errgroup.WithContext(context.Background())
	group.SetLimit(maxConcurrentUploads)
	for _, sequence := range sequences {
		group.Go(func() error {
			for _, s := range sequence {
				if untilFailure.Err() != nil {
					break
				}
				v, err := s.upload()
				if err != nil {
					return err
				}
				// If the file cannot be removed from the spool, the next process uploads it again.
				_ = s.leaveSpool(v, nil)
				b.queue.remove(s)
			}
			return nil
		})
	}
	return group.Wait()
}
