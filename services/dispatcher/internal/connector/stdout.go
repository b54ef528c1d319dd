package connector

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"unicode/utf8"
)

// printing keeps the lines of all stdout connectors whole.
var printing sync.Mutex

// stdoutConnector prints each request as one line of JSON.
type stdoutConnector struct{ base }

func (c *stdoutConnector) Send(ctx context.Context, r *Request, g Gate) Outcome {
	shown := c.describe(r)
	var line []byte
	if out, ok := c.fit(r, func(messages []Message) (size int, err error) {
		line, err = c.line(r.To, messages)
		return len(line), err
	}); !ok {
		return out
	}
	if shown != nil {
		shown.Method, shown.URL, shown.Body = "PRINT", "stdout:", string(line)
		return c.capture(ctx, g, shown)
	}
	if err := pass(ctx, g); err != nil {
		return failure(NotSent, err)
	}
	printing.Lock()
	_, err := c.Stdout.Write(append(line, '\n'))
	printing.Unlock()
	g.Wrote()
	if err != nil {
		return failure(Fault, err)
	}
	return Outcome{Kind: Delivered}
}

func (c *stdoutConnector) line(to string, messages []Message) ([]byte, error) {
	var object []byte
	if c.isBundle(messages) {
		object = c.appendPlain(nil, to, messages)
	} else {
		object = appendMember(c.appendOpening(nil, to), messages[0])
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, object); err != nil {
		return nil, fmt.Errorf("the payload is not JSON: %w", err)
	}
	// JSON lets strings hold some characters that act on a terminal.
	line := object[:0]
	for _, r := range compact.String() {
		if isControl(r) {
			line = fmt.Appendf(line, `\u%04x`, r)
		} else {
			line = utf8.AppendRune(line, r)
		}
	}
	return line, nil
}

func (*stdoutConnector) Close() {}
