package api

import (
	"errors"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/buffers"
	"github.com/sluice/sluice/services/ingest/internal/problem"
)

const (
	// A body up to smallBody needs no reservation: it costs about what its connection does.
	smallBody  = 16 << 10
	mediumBody = 1 << 20
	// Bodies of each class hold this much at most, and about twice as much again once encoded and answered.
	// The classes are apart, so that large uploads never stand in the way of ordinary ones.
	mediumBudget = 32 << 20
	largeBudget  = 64 << 20
	// clientPatience is how long a client has for each step of a body or an answer.
	clientPatience = 15 * time.Second
)

// stepOf divides a transfer into the steps by which its progress is judged.
func stepOf(size int) int { return max(size/16, smallBody) }

// bodies is the memory that request bodies share.
type bodies struct {
	medium, large *budget
}

func newBodies() *bodies {
	return &bodies{medium: newBudget(mediumBudget), large: newBudget(largeBudget)}
}

// body reads the whole body, of at most limit bytes. It is valid until the call ends.
func (c *call) body(limit int) ([]byte, error) {
	if encoding := c.r.Header.Get("Content-Encoding"); encoding != "" && !strings.EqualFold(encoding, "identity") {
		return nil, problem.WithStatus(http.StatusUnsupportedMediaType,
			problem.New(wire.CodeInvalid, "the Content-Encoding %q is not supported: send the body as it is", wire.Clip(encoding, 32)))
	}
	if c.r.ContentLength > int64(limit) {
		return nil, tooLarge(limit)
	}
	sizes := []int{int(c.r.ContentLength)}
	if c.r.ContentLength < 0 {
		// The length is unknown, so the body moves up through the classes. A byte past the limit proves it too large.
		sizes = []int{min(smallBody, limit+1), min(mediumBody, limit+1), limit + 1}
	}
	var data []byte
	defer c.awaitClient(time.Time{})
	for _, size := range slices.Compact(sizes) {
		room, err := c.reserve(size)
		if err != nil {
			return nil, err
		}
		if data, err = c.fill(append(room, data...)); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, unreadable(err)
		}
	}
	if len(data) > limit {
		return nil, tooLarge(limit)
	}
	// A deadline left standing would end the request's context while its commit is awaited.
	_ = http.NewResponseController(c.w).SetReadDeadline(time.Time{})
	return data, nil
}

// fill reads until data has no room left, or the body ends.
func (c *call) fill(data []byte) (_ []byte, err error) {
	size := cap(data)
	for stepEnd := len(data); len(data) < size && err == nil; {
		if len(data) >= stepEnd && size > smallBody {
			stepEnd = len(data) + stepOf(size)
			now := time.Now()
			_ = http.NewResponseController(c.w).SetReadDeadline(now.Add(clientPatience))
			c.awaitClient(now)
		}
		var n int
		n, err = c.r.Body.Read(data[len(data):size])
		data = data[:len(data)+n]
	}
	return data, err
}

// reserve waits for an empty buffer with exactly that much room, which the call holds until it ends.
func (c *call) reserve(size int) ([]byte, error) {
	if size <= smallBody {
		return make([]byte, 0, size), nil
	}
	from := c.bodies.large
	if size <= mediumBody {
		from = c.bodies.medium
	}
	c.awaitClient(time.Time{})
	h, err := from.take(c.ctx, size, c.cutOff)
	if err != nil {
		return nil, err
	}
	buf := buffers.Get(size)
	c.holds, c.buffers = append(c.holds, h), append(c.buffers, buf)
	return buf[:0:size], nil
}

// awaitClient records since when the call has been waiting for its client's next step; zero if it is not.
func (c *call) awaitClient(since time.Time) {
	for _, h := range c.holds {
		h.waitingSince.Store(record.Nanos(since))
	}
}

// cutOff ends the read or write in which the call is stuck. Another goroutine calls it.
func (c *call) cutOff() {
	control, now := http.NewResponseController(c.w), time.Now()
	_, _ = control.SetReadDeadline(now), control.SetWriteDeadline(now)
}

func (c *call) release() {
	for _, buf := range c.buffers {
		buffers.Put(buf)
	}
	for _, h := range c.holds {
		h.release()
	}
}

func tooLarge(limit int) error {
	return problem.New(wire.CodeTooLarge, "the body is larger than %s", humanize.IBytes(uint64(limit)))
}

func unreadable(err error) error {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return problem.New(wire.CodeTooSlow, "the body arrived too slowly; nothing was taken")
	}
	return problem.New(wire.CodeInvalid, "the body could not be read: %v", err)
}
