package body

import (
	"errors"
	"fmt"
	"sort"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
)

// Renderer renders a request of these messages into its caller's buffers, and returns the size of the body.
// It returns a [TooLargeError] if the service's own limit is passed.
type Renderer func([]connector.Message) (size int, err error)

// TooLargeError says why the messages do not fit in one request.
type TooLargeError string

func (e TooLargeError) Error() string { return string(e) }

// Fit renders r and lets go of its messages. Unless ok, nothing may be sent and out says why.
func Fit(s *connector.Spec, r *connector.Request, render Renderer) (out connector.Outcome, ok bool) {
	messages := r.Messages
	r.Messages = nil
	err := renderWithinLimit(s.Route, messages, render)
	if err == nil {
		return connector.Outcome{}, true
	}
	if _, tooLarge := errors.AsType[TooLargeError](err); !tooLarge || len(messages) == 1 {
		return connector.Failure(connector.Dead, err, connector.NoSecrets), false
	}
	// A first message that is too large even alone is told so when it comes back alone.
	fits := 1 + sort.Search(len(messages)-2, func(i int) bool { return renderWithinLimit(s.Route, messages[:i+2], render) != nil })
	return connector.Outcome{Kind: connector.Oversize, Fits: fits}, false
}

// renderWithinLimit holds the messages to bundle.max_bytes. Its default only divides bundles, but a
// value that was set stands for the receiver's limit, and so binds a single message too.
func renderWithinLimit(route *config.Route, messages []connector.Message, render Renderer) error {
	size, err := render(messages)
	if err != nil {
		return err
	}
	_, limit := route.BundleLimits()
	if size <= limit || route.Bundle == nil || (len(messages) == 1 && route.Bundle.MaxBytes == 0) {
		return nil
	}
	return TooLargeError(fmt.Sprintf("the body would be %d bytes, and bundle.max_bytes is %d", size, limit))
}
