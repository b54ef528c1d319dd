package api

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/sluice/sluice/internal/memory"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/buffers"
	"github.com/sluice/sluice/services/ingest/internal/problem"
)

const (
	// A body up to smallBody needs no reservation: it costs about what its connection does.
	smallBody  = 16 << 10
	mediumBody = 1 << 20
	// itemBytes is about the memory of a message or command in a request, beside its text. leastItem is the shortest.
	itemBytes = 200
	leastItem = len(`{"route":"r"}`)
	// clientPatience is how long a client has for each step of a body or an answer.
	clientPatience = 15 * time.Second
)

// stepOf divides a transfer into the steps by which its progress is judged.
func stepOf(size int) int { return max(size/16, smallBody) }

// bodies is the memory that request bodies share. The classes are apart, so that large uploads never stand in the way
// of ordinary ones.
type bodies struct {
	medium, large bodyClass
	// maxItems is the most that one request may hold.
	maxItems int
}

// bodyClass has memory for bodies, and twice as much for what is made of them. A call takes the first before the second.
type bodyClass struct{ read, parsed *budget }

func newBodies(shares memory.Shares) *bodies {
	class := func(size int64) bodyClass { return bodyClass{newBudget(int(size)), newBudget(2 * int(size))} }
	return &bodies{
		medium: class(shares.MediumBodies), large: class(shares.LargeBodies), maxItems: int(min(shares.Limit/8/itemBytes, wire.MaxBatch)),
	}
}

func (b *bodies) classOf(size int) bodyClass {
	if size <= mediumBody {
		return b.medium
	}
	return b.large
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
	if err := c.hold(c.bodies.classOf(size).read, size); err != nil {
		return nil, err
	}
	buf := buffers.Get(size)
	c.buffers = append(c.buffers, buf)
	return buf[:0:size], nil
}

// reserveItems waits for the memory that a body's items will take, once encoded and answered. Small items take many
// times their text, and each is an object.
func (c *call) reserveItems(body []byte) error {
	if len(body) <= smallBody {
		return nil
	}
	items := min(bytes.Count(body, []byte("{")), len(body)/leastItem, c.bodies.maxItems)
	from := c.bodies.classOf(len(body)).parsed
	return c.hold(from, min(len(body)+items*itemBytes, from.size))
}

func (c *call) hold(from *budget, size int) error {
	c.awaitClient(time.Time{})
	h, err := from.take(c.ctx, size, c.cutOff)
	if err == nil {
		c.holds = append(c.holds, h)
	}
	return err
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
