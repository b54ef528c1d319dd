package route

import (
	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/services/dispatcher/internal/slab"
)

// details holds what most messages lack: their options, and their progress. In an outage a million have both, so
// neither has a pointer for the garbage collector to follow. The zero value is empty.
type details struct {
	extras     slab.Slab[extra]
	progresses slab.Slab[progress]
	texts      slab.Texts
}

// extra is a message's [event.Options].
type extra struct {
	Cost              int64
	SendAt, ExpiresAt delayq.Instant
	ListSize          int32
	tag, origin       slab.Text

	tagged   slab.Link
	progress slab.ID
}

// progress is a message's [event.Progress], and what only this owner knows of it.
type progress struct {
	Attempts           int
	RetryAt, DiedAt    delayq.Instant
	Joined, Cancelling bool
	failedBy, reason   slab.Text

	// These are its last failure, if failed says that it has had one.
	failed            bool
	failedAt          delayq.Instant
	status            int32
	connector, answer slab.Text

	// lastConnectorFault is how many attempts its route had begun when it last got an answer that pointed at the connector.
	lastConnectorFault uint64
	// throttled is used if the message has no recipient, as it is then held alone.
	throttled recipientThrottling
}

var (
	// These are returned for messages that have none, and never change.
	noExtra    extra
	noProgress progress
)

func (d *details) extraOf(m *message) *extra {
	if m.extra == 0 {
		return &noExtra
	}
	return d.extras.At(m.extra)
}

func (d *details) progressOf(m *message) *progress {
	if id := d.extraOf(m).progress; id != 0 {
		return d.progresses.At(id)
	}
	return &noProgress
}

func (d *details) editExtra(m *message) *extra {
	if m.extra == 0 {
		m.extra, _ = d.extras.New()
	}
	return d.extraOf(m)
}

func (d *details) editProgress(m *message) *progress {
	if e := d.editExtra(m); e.progress == 0 {
		e.progress, _ = d.progresses.New()
	}
	return d.progressOf(m)
}

func (d *details) options(m *message) event.Options {
	e := d.extraOf(m)
	return event.Options{
		Tag: d.texts.Get(e.tag), Origin: d.texts.Get(e.origin), Cost: e.Cost, SendAt: e.SendAt, ExpiresAt: e.ExpiresAt, ListSize: e.ListSize,
	}
}

func (d *details) setOptions(m *message, to *event.Options) {
	if m.extra == 0 && *to == (event.Options{}) {
		return
	}
	e := d.editExtra(m)
	e.Cost, e.SendAt, e.ExpiresAt, e.ListSize = to.Cost, to.SendAt, to.ExpiresAt, to.ListSize
	d.texts.Set(&e.tag, to.Tag)
	d.texts.Set(&e.origin, to.Origin)
}

// stored returns the part of a message's progress that is kept in the journal.
func (d *details) stored(m *message) event.Progress {
	p := d.progressOf(m)
	return event.Progress{
		Joined: p.Joined, Attempts: p.Attempts, RetryAt: p.RetryAt, Cancelling: p.Cancelling, DiedAt: p.DiedAt,
		Failure: d.failure(p), FailedBy: d.texts.Get(p.failedBy), Reason: d.texts.Get(p.reason),
	}
}

func (d *details) setProgress(m *message, to *event.Progress) {
	if d.extraOf(m).progress == 0 && *to == (event.Progress{}) {
		return
	}
	p := d.editProgress(m)
	p.Joined, p.Attempts, p.RetryAt, p.Cancelling, p.DiedAt = to.Joined, to.Attempts, to.RetryAt, to.Cancelling, to.DiedAt
	d.texts.Set(&p.failedBy, to.FailedBy)
	d.texts.Set(&p.reason, to.Reason)
	d.setFailure(p, to.Failure)
}

// failure returns a copy of the last failure, or nil.
func (d *details) failure(p *progress) *event.Failure {
	if !p.failed {
		return nil
	}
	return &event.Failure{At: p.failedAt, Connector: d.texts.Get(p.connector), Status: int(p.status), Answer: d.texts.Get(p.answer)}
}

func (d *details) setFailure(p *progress, to *event.Failure) {
	var f event.Failure
	p.failed = to != nil
	if p.failed {
		f = *to
	}
	p.failedAt, p.status = f.At, int32(f.Status)
	d.texts.Set(&p.connector, f.Connector)
	d.texts.Set(&p.answer, f.Answer)
}

// storedSize is about what a message's details add to an event that states it.
func (d *details) storedSize(m *message) (size int) {
	e, p := d.extraOf(m), d.progressOf(m)
	if e.Cost == 0 && e.SendAt == 0 && e.ExpiresAt == 0 && e.ListSize == 0 && e.tag == 0 && e.origin == 0 && !p.failed && p.DiedAt == 0 {
		return 0
	}
	const numbers = 40
	return numbers + len(d.texts.Get(e.tag)) + len(d.texts.Get(e.origin)) + len(d.texts.Get(p.failedBy)) + len(d.texts.Get(p.reason)) + d.failure(p).Size()
}

// free lets go of a message's details.
func (d *details) free(m *message) {
	if m.extra == 0 {
		return
	}
	d.setOptions(m, &event.Options{})
	if id := d.extraOf(m).progress; id != 0 {
		d.setProgress(m, &event.Progress{})
		d.progresses.Free(id)
	}
	d.extras.Free(m.extra)
}
