// Package problem turns every failure in ingest into the one form in which callers hear of it. It does no I/O.
package problem

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/sluice/sluice/internal/config/configcheck"
	"github.com/sluice/sluice/internal/config/configstore"
	"github.com/sluice/sluice/internal/query"
	"github.com/sluice/sluice/internal/suggest"
	"github.com/sluice/sluice/pkg/wire"
)

// Statuses has every code, with its usual status.
var Statuses = map[wire.ProblemCode]int{
	wire.CodeInvalid:       http.StatusBadRequest,
	wire.CodeUnauthorized:  http.StatusUnauthorized,
	wire.CodeForbidden:     http.StatusForbidden,
	wire.CodeNotFound:      http.StatusNotFound,
	wire.CodeUnknownRoute:  http.StatusBadRequest,
	wire.CodeUnknownPolicy: http.StatusBadRequest,
	wire.CodeTooSlow:       http.StatusRequestTimeout,
	wire.CodeConflict:      http.StatusConflict,
	wire.CodeTooLarge:      http.StatusRequestEntityTooLarge,
	wire.CodeRouteFull:     http.StatusServiceUnavailable,
	wire.CodeMemoryFull:    http.StatusServiceUnavailable,
	wire.CodeStoreFull:     http.StatusServiceUnavailable,
	wire.CodeDiskLow:       http.StatusServiceUnavailable,
	wire.CodeLagging:       http.StatusServiceUnavailable,
	wire.CodeBusy:          http.StatusServiceUnavailable,
	wire.CodeUnconfirmed:   http.StatusServiceUnavailable,
	wire.CodeUnavailable:   http.StatusServiceUnavailable,
}

// New returns a problem with the code's usual status.
func New(code wire.ProblemCode, format string, args ...any) *wire.Problem {
	status := Statuses[code]
	return &wire.Problem{Title: http.StatusText(status), Status: status, Code: code, Detail: fmt.Sprintf(format, args...)}
}

// Field returns a problem with one field or parameter.
func Field(code wire.ProblemCode, field, format string, args ...any) *wire.Problem {
	p := New(code, format, args...)
	p.Field, p.Detail = field, field+": "+p.Detail
	return p
}

// WithStatus returns a copy of p that has another status.
func WithStatus(status int, p *wire.Problem) *wire.Problem {
	changed := *p
	changed.Status, changed.Title = status, http.StatusText(status)
	return &changed
}

// Of classifies an error. One that is not the caller's fault counts as temporary. The result may be shared: do not change it.
func Of(err error) *wire.Problem {
	if p, ok := errors.AsType[*wire.Problem](err); ok {
		return p
	}
	if field, ok := errors.AsType[*wire.FieldError](err); ok {
		p := New(wire.CodeInvalid, "%s", field)
		p.Field = field.Field
		return p
	}
	if wrong, ok := errors.AsType[*configcheck.Error](err); ok {
		p := New(wire.CodeInvalid, "%s", wrong)
		for _, each := range wrong.Problems {
			p.Problems = append(p.Problems, wire.ConfigProblem(each))
		}
		p.Line, p.Field = p.Problems[0].Line, p.Problems[0].Field
		return p
	}
	// A veto that could not reach the escalators also matches ErrConflict, but is temporary.
	if errors.Is(err, configstore.ErrConflict) && !errors.Is(err, query.ErrUnavailable) {
		return New(wire.CodeConflict, "%s", err)
	}
	return New(wire.CodeUnavailable, "%s", err)
}

// UnknownRoute reports a name that is no route's, with the nearest of known if there are any.
func UnknownRoute(name string, known []string) *wire.Problem {
	return Unknown(wire.CodeUnknownRoute, "route", name, known)
}

// UnknownPolicy is [UnknownRoute] for a policy.
func UnknownPolicy(name string, known []string) *wire.Problem {
	return Unknown(wire.CodeUnknownPolicy, "policy", name, known)
}

// InField changes which field a problem is about.
func InField(field string, p *wire.Problem) *wire.Problem {
	p.Field, p.Detail = field, field+strings.TrimPrefix(p.Detail, p.Field)
	return p
}

// Unknown reports a name that nothing of that kind has, with the nearest of known if there are any.
func Unknown(code wire.ProblemCode, kind, name string, known []string) *wire.Problem {
	p := Field(code, kind, "there is no %s %q", kind, wire.Clip(name, 64))
	switch nearest, alike := suggest.Nearest(name, known); {
	case alike:
		p.Detail += fmt.Sprintf("; did you mean %q?", nearest)
	case nearest != "":
		p.Detail += fmt.Sprintf("; the nearest is %q", nearest)
	}
	return p
}
