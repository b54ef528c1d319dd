package api

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/access"
	"github.com/sluice/sluice/services/ingest/internal/problem"
)

const jsonType = "application/json"

// call is one request and its answer.
type call struct {
	w      http.ResponseWriter
	r      *http.Request
	ctx    context.Context
	query  url.Values
	caller *access.Caller // nil for a public call
	// succeeded, if set, is called before a successful answer is sent. detail is what the audit log says of the call.
	succeeded func(*call)
	detail    string
	bodies    *bodyMemory
	// These hold the body, and are released when the call ends.
	buffers      [][]byte
	reservations []*reservation
}

// parseQuery refuses what it does not know, as a misspelt dry_run must not be taken for a real one.
func (c *call) parseQuery(known []string) (err error) {
	if c.r.URL.RawQuery == "" {
		return nil
	}
	if c.query, err = url.ParseQuery(c.r.URL.RawQuery); err != nil {
		return problem.New(wire.CodeInvalid, "the query is malformed: %s", wire.Clip(err.Error(), 200))
	}
	for name, values := range c.query {
		switch {
		case len(known) == 0:
			return problem.Field(wire.CodeInvalid, wire.Clip(name, 64), "unknown parameter; this call takes none")
		case !slices.Contains(known, name):
			return problem.Field(wire.CodeInvalid, wire.Clip(name, 64), "unknown parameter; this call takes %s", strings.Join(known, ", "))
		case len(values) > 1:
			return problem.Field(wire.CodeInvalid, name, "is given twice")
		}
	}
	return nil
}

// flag reads a parameter that is true or false. Its name alone means true.
func (c *call) flag(name string) (bool, error) {
	value := c.query.Get(name)
	if value == "" {
		return c.query.Has(name), nil
	}
	set, err := strconv.ParseBool(value)
	if err != nil {
		return false, problem.Field(wire.CodeInvalid, name, "must be true or false")
	}
	return set, nil
}

// answer sends a value as JSON.
func answer[T any](c *call, status int, value T) error {
	data, err := json.Marshal(value)
	if err == nil {
		c.send(status, jsonType, append(data, '\n'))
	}
	return err
}

func (c *call) fail(p *wire.Problem) {
	c.setRetryHeaders(p)
	data, _ := json.Marshal(p) // strings and numbers always encode
	c.send(p.Status, wire.ProblemType, append(data, '\n'))
}

// setRetryHeaders tells the client when, or with what credentials, to try again.
func (c *call) setRetryHeaders(p *wire.Problem) {
	switch {
	case p.Code == wire.CodeRouteFull, p.Code == wire.CodeStoreFull, p.Code == wire.CodeMemoryFull, p.Code == wire.CodeDiskLow:
		c.w.Header().Set("Retry-After", "5")
	case p.Status == http.StatusServiceUnavailable:
		c.w.Header().Set("Retry-After", "1")
	case p.Status == http.StatusUnauthorized:
		c.w.Header().Set("WWW-Authenticate", "Bearer")
	}
}

var noSniff, noStore = []string{"nosniff"}, []string{"no-store"}

// send writes the whole answer. If the client has gone or stalled there is nobody to tell, so it returns no error.
func (c *call) send(status int, contentType string, data []byte) {
	if c.succeeded != nil && status < http.StatusBadRequest {
		c.succeeded(c)
	}
	h := c.w.Header()
	h["Content-Type"], h["Content-Length"] = []string{contentType}, []string{strconv.Itoa(len(data))}
	h["X-Content-Type-Options"], h["Cache-Control"] = noSniff, noStore
	c.w.WriteHeader(status)
	control := http.NewResponseController(c.w)
	for step := range slices.Chunk(data, stepSize(len(data))) {
		_ = control.SetWriteDeadline(time.Now().Add(stepTimeout))
		c.markWaiting(time.Now())
		if _, err := c.w.Write(step); err != nil {
			return
		}
	}
}

// time reads a parameter in RFC 3339, or a date, which is its start in UTC. It is the zero time if absent.
func (c *call) time(name string) (time.Time, error) {
	text := c.query.Get(name)
	if text == "" {
		return time.Time{}, nil
	}
	t, err := time.Parse(time.DateOnly, text)
	if err != nil {
		// A query reads the plus of an offset as a space, which can mean nothing else here.
		t, err = wire.ParseTime(strings.ReplaceAll(text, " ", "+"))
	}
	if err != nil {
		return t, problem.Field(wire.CodeInvalid, name, "%v", err)
	}
	return t, wire.CheckTime(name, t)
}

// maxSettings is the size of a body that holds a few settings.
const maxSettings = 64 << 10

// readSettings reads a body that holds a few settings, or is empty. usage says what to send.
func readSettings[T any](c *call, usage string) (value T, err error) {
	body, err := c.body(maxSettings)
	if err == nil {
		err = decodeStrictly(body, &value, usage)
	}
	return value, err
}
