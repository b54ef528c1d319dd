package route

import (
	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/internal/memory"
	"github.com/sluice/sluice/services/dispatcher/internal/slab"
)

const (
	// An answer or reason of up to so many bytes is always kept. It is part of what a message counts for from the start.
	shortAnswer, shortReason = 16, 64
	// notKept stands for a longer one for which there was no room.
	notKept = "(not kept)"

	// These are the memory of a bundle beside its members, and of a fact, such as a recipient's hold.
	bundleMemory, factMemory = 80, 256
	// noticeSize is about what a message for on_end counts for in the store.
	noticeSize = 600
)

// Usage is what some waiting and dead messages count for, in the store and in the backlog's memory.
type Usage struct{ Stored, Memory int64 }

// NoticeUsage is that of the messages of on_end and on_health, by the route that they tell of.
type NoticeUsage map[string]Usage

// usage is the running count of a route's messages.
type usage struct {
	// stored is for all but the notices, which count against another route.
	stored, notices int64
	// longText is the bytes of the answers and reasons that are not short.
	longText int64
}

// count adds a message to the usage, or with -1 takes it out.
func (s *state) count(id slab.ID, sign int64) {
	x := s.index
	e, p := x.extra(id), x.progress(id)
	text := longText(x.text(p.reason), shortReason) + longText(x.text(p.answer), shortAnswer)
	s.usage.longText += sign * text
	s.env.AnswerRoom -= sign * text

	stored := text + int64(event.StoredSize(s.name, "", x.text(e.tag))+s.recipientOf(id).NameLen()) + int64(x.at(id).bodySize)
	origin := x.text(e.origin)
	if origin == "" {
		s.usage.stored += sign * stored
		return
	}
	s.usage.notices += sign
	u := s.env.Notices[origin]
	s.env.Notices[origin] = Usage{u.Stored + sign*stored, u.Memory + sign*memory.PerMessage}
	if u.Stored+sign*stored == 0 {
		delete(s.env.Notices, origin)
	}
}

// Usage is that of the route's messages, and of the notices that their endings are yet to make. In memory, their long
// answers and reasons have a share of their own.
func (r *Route) Usage() Usage {
	x := &r.index
	var endings int64
	if r.settings.cfg != nil && r.settings.cfg.OnEnd != nil {
		endings = x.waiting()
	}
	recipients, names := r.queue.Recipients()
	messages := int64(x.messages.Len()) - r.state.usage.notices + endings
	others := recipients*memory.PerRecipient + names + len(x.tags)*memory.PerTag + x.tagBytes + x.bundles.Len()*bundleMemory + len(r.state.facts.byName)*factMemory
	return Usage{Stored: r.state.usage.stored + endings*noticeSize, Memory: messages*memory.PerMessage + int64(others)}
}

func longText(s string, short int) int64 {
	if len(s) <= short {
		return 0
	}
	return int64(len(s))
}

// keptText is what so many messages may store of a text. A route holds no more of the shard's share than is left of it.
func (s *state) keptText(text string, short, messages int) string {
	if size := int64(messages) * longText(text, short); size > 0 && s.usage.longText+2*size > s.env.AnswerRoom {
		return notKept
	}
	return text
}

func (s *state) keptReason(reason string, messages int) string {
	return s.keptText(reason, shortReason, messages)
}

// keptFailure returns a copy, or nil for nil.
func (s *state) keptFailure(f *event.Failure, messages int) *event.Failure {
	if f == nil {
		return nil
	}
	kept := *f
	kept.Answer = s.keptText(f.Answer, shortAnswer, messages)
	return &kept
}
