package connector

import (
	"errors"
	"fmt"
	"sort"
)

// renderer renders a request of these messages into its caller's buffers, and returns the size of the body.
// It returns an excess if the service's own limit is passed.
type renderer func([]Message) (size int, err error)

// excess is the error of a request that is too large.
type excess string

func (e excess) Error() string { return string(e) }

// fit renders r and lets go of its messages. Unless ok, nothing may be sent and out says why.
func (b *base) fit(r *Request, render renderer) (out Outcome, ok bool) {
	messages := r.Messages
	r.Messages = nil
	err := b.within(messages, render)
	if err == nil {
		return Outcome{}, true
	}
	if _, tooLarge := errors.AsType[excess](err); !tooLarge || len(messages) == 1 {
		return failure(Dead, err), false
	}
	// A first message that is too large even alone is told so when it comes back alone.
	fits := 1 + sort.Search(len(messages)-2, func(i int) bool { return b.within(messages[:i+2], render) != nil })
	return Outcome{Kind: Oversize, Fits: fits}, false
}

// within renders the messages and holds them to bundle.max_bytes. Its default only divides bundles, but a
// value that was set stands for the receiver's limit, and so binds a single message too.
func (b *base) within(messages []Message, render renderer) error {
	size, err := render(messages)
	if err != nil {
		return err
	}
	_, limit := b.route.BundleLimits()
	if size <= limit || b.route.Bundle == nil || (len(messages) == 1 && b.route.Bundle.MaxBytes == 0) {
		return nil
	}
	return excess(fmt.Sprintf("the body would be %d bytes, and bundle.max_bytes is %d", size, limit))
}
