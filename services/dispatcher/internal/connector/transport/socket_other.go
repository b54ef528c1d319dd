//go:build !unix

package transport

// StillIdle reports whether the far end has neither closed nor written to a connection that was idle. If it
// has, the connection must be closed. StillIdle may change the deadline, so call it before Bind.
func (s *Socket) StillIdle() bool { return s.stillIdleByReading() }
