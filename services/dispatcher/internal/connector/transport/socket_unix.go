//go:build unix

package transport

import (
	"errors"
	"syscall"
)

// StillIdle reports whether the far end has neither closed nor written to a connection that was idle. If it
// has, the connection must be closed. StillIdle may change the deadline, so call it before Bind.
func (s *Socket) StillIdle() bool {
	if s.raw == nil {
		return s.stillIdleByReading()
	}
	var idle bool
	err := s.raw.Control(func(fd uintptr) {
		var b [1]byte
		_, err := syscall.Read(int(fd), b[:]) // Go's sockets do not block
		idle = errors.Is(err, syscall.EAGAIN)
	})
	return err == nil && idle
}
