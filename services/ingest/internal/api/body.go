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
	// itemBytes is about the memory of a message or command in a request, beside its text. minItemBytes is the shortest text.
	itemBytes    = 200
	minItemBytes = len(`{"route":"r"}`)
	// stepTimeout is how long a client has for each step of a body or an answer.
	stepTimeout = 15 * time.Second
)

// stepSize divides a transfer into the steps by which its progress is judged.
func stepSize(size int) int { return max(size/16, smallBody) }

// bodyMemory is the memory that request bodies share. Each class of size has its own, so that large uploads never delay
// ordinary ones.
type bodyMemory struct {
	medium, large bodyClass
	// maxItems is the most that one request may hold.
	maxItems int
}

// bodyClass has memory for bodies, and twice as much for the items parsed from them. A call takes the first before the
// second, so calls cannot deadlock.
type bodyClass struct{ read, parsed *memoryBudget }

func newBodyMemory(shares memory.Shares) *bodyMemory {
	class := func(size int64) bodyClass {
		return bodyClass{newMemoryBudget(int(size)), newMemoryBudget(2 * int(size))}
	}
	return &bodyMemory{
		medium: class(shares.MediumBodies), large: class(shares.LargeBodies), maxItems: int(min(shares.Limit/8/itemBytes, wire.MaxBatch)),
	}
}

func (b *bodyMemory) classOf(size int) bodyClass {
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
	defer c.markWaiting(time.Time{})
	for _, size := range slices.Compact(sizes) {
		room, err := c.buffer(size)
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
			stepEnd = len(data) + stepSize(size)
			now := time.Now()
			_ = http.NewResponseController(c.w).SetReadDeadline(now.Add(stepTimeout))
			c.markWaiting(now)
		}
		var n int
		n, err = c.r.Body.Read(data[len(data):size])
		data = data[:len(data)+n]
	}
	return data, err
}

// buffer waits for an empty buffer with exactly that much room, which the call holds until it ends.
func (c *call) buffer(size int) ([]byte, error) {
	if size <= smallBody {
		return make([]byte, 0, size), nil
	}
	if err := c.reserveFrom(c.bodies.classOf(size).read, size); err != nil {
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
	items := min(bytes.Count(body, []byte("{")), len(body)/minItemBytes, c.bodies.maxItems)
	from := c.bodies.classOf(len(body)).parsed
	return c.reserveFrom(from, min(len(body)+items*itemBytes, from.size))
}

func (c *call) reserveFrom(from *memoryBudget, size int) error {
	c.markWaiting(time.Time{})
	h, err := from.take(c.ctx, size, c.abort)
	if err == nil {
		c.reservations = append(c.reservations, h)
	}
	return err
}

// markWaiting records since when the call has been waiting for its client's next step; zero if it is not.
func (c *call) markWaiting(since time.Time) {
	for _, h := range c.reservations {
		h.waitingSince.Store(record.Nanos(since))
	}
}

// abort ends the read or write in which the call is stuck. Another goroutine calls it.
func (c *call) abort() {
	control, now := http.NewResponseController(c.w), time.Now()
	_, _ = control.SetReadDeadline(now), control.SetWriteDeadline(now)
}

func (c *call) release() {
	for _, buf := range c.buffers {
		buffers.Put(buf)
	}
	for _, h := range c.reservations {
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
