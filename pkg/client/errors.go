package client

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/sluice/sluice/pkg/wire"
)

// ErrUnconfirmed matches, by [errors.Is], the error of a call that may have taken effect. After any other error it has not.
// A message is safe to send again under the same id.
var ErrUnconfirmed = errors.New("the call may have taken effect")

// unconfirmedError reads as its cause, and also matches [ErrUnconfirmed].
type unconfirmedError struct{ error }

func (e unconfirmedError) Unwrap() []error { return []error{e.error, ErrUnconfirmed} }

// UnreachableError reports that no answer came.
type UnreachableError struct {
	Server string
	Err    error
}

func (e *UnreachableError) Error() string {
	return fmt.Sprintf("no answer from %s: %v", e.Server, e.Err)
}
func (e *UnreachableError) Unwrap() error { return e.Err }

// errTimeout is the cause of an [UnreachableError] for an answer that did not come in time.
var errTimeout = errors.New("it took too long")

// ForeignError reports an answer from something other than Sluice, such as a proxy.
type ForeignError struct {
	Server string
	Status int
}

func (e *ForeignError) Error() string {
	what := fmt.Sprintf("%d %s", e.Status, http.StatusText(e.Status))
	if e.Status/100 == 2 {
		what = "an answer that is not Sluice's"
	}
	return fmt.Sprintf("%s gave %s; check that this is the address of Sluice's HTTP API", e.Server, what)
}

// invalid words a [*wire.FieldError] as the server would, so that callers need know only one kind of refusal.
func invalid(err error) *wire.Problem {
	p := &wire.Problem{Title: http.StatusText(http.StatusBadRequest), Status: http.StatusBadRequest, Code: wire.CodeInvalid, Detail: err.Error()}
	if field, ok := errors.AsType[*wire.FieldError](err); ok {
		p.Field = field.Field
	}
	return p
}

// invalidItem is invalid for the item at index i of a batch.
func invalidItem(err error, i int) *wire.Problem {
	p := invalid(err)
	p.Item, p.Detail = i+1, fmt.Sprintf("item %d: %s", i+1, p.Detail)
	return p
}
