package configstore

import (
	"errors"
	"fmt"
)

// ErrConflict matches, by errors.Is, a valid change that is refused because of
// what is stored. A change that is itself wrong gives an *Error.
var ErrConflict = errors.New("conflict with the stored config")

// ErrNotFound is returned for deleting a route that does not exist.
var ErrNotFound = errors.New("no such route")

type conflictError struct{ error }

func (e conflictError) Is(target error) bool { return target == ErrConflict }

func (e conflictError) Unwrap() error { return e.error }

func conflict(format string, args ...any) error { return conflictError{fmt.Errorf(format, args...)} }
