package api

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/intake"
	"github.com/sluice/sluice/services/ingest/internal/problem"
)

// maxInvalid bounds the invalid items of a partial request. An error takes far more memory than the
// two bytes that can cause one.
const maxInvalid = 10_000

// accept parses each item of the body once, straight into a batch, and answers when that is on disk.
func accept[T any](a *submitAPI, c *call, batches *intake.BatchPool, parse func([]byte) (T, error), add func(*intake.Batch, context.Context, *T) error) error {
	partial, err := c.flag("partial")
	if err != nil {
		return err
	}
	body, err := c.body(wire.MaxRequest)
	if err == nil {
		err = c.reserveItems(body)
	}
	if err != nil {
		return err
	}
	batch := batches.BatchFor(c.caller)
	defer batch.Release()
	batch.Expect(len(body))

	var item T
	var lines []int32 // of each item, if partial
	invalid := 0
	err = split(body, func(data []byte) (err error) {
		item, err = parse(data)
		return err
	}, func(line int, err error) error {
		if err == nil {
			err = add(batch, c.ctx, &item)
		} else {
			_ = batch.Refuse(err)
		}
		if partial {
			lines = append(lines, int32(line))
		}
		if err != nil {
			invalid++
		}
		switch {
		case len(batch.Items) > c.bodies.maxItems:
			return problem.New(wire.CodeTooLarge, "a request may hold %d items at most", c.bodies.maxItems)
		case err != nil && !partial:
			return locate(err, line, len(batch.Items))
		case invalid > maxInvalid:
			p := locate(err, line, len(batch.Items))
			p.Detail = fmt.Sprintf("over %d items are invalid, so none was taken; the last: %s", maxInvalid, p.Detail)
			return p
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := batch.Commit(c.ctx, partial); partial {
		c.send(http.StatusAccepted, jsonType, a.results(c, batch.Items, lines))
	} else if err != nil {
		return err
	} else {
		c.send(http.StatusAccepted, jsonType, accepted(batch.Items))
	}
	return nil
}

// locate adds a refused item's position in the body to its problem, unless the server is at fault.
func locate(err error, line, item int) *wire.Problem {
	p := *problem.Of(err)
	if p.Status == http.StatusServiceUnavailable {
		return &p
	}
	p.Line, p.Item = line, item
	if line == item || item == 1 {
		p.Detail = fmt.Sprintf("line %d: %s", line, p.Detail)
	} else {
		p.Detail = fmt.Sprintf("line %d, item %d: %s", line, item, p.Detail)
	}
	return &p
}

// accepted writes a [wire.Accepted].
func accepted(items []intake.Item) []byte {
	out := append(make([]byte, 0, 16+32*len(items)), `{"ids":[`...)
	for i := range items {
		if i > 0 {
			out = append(out, ',')
		}
		out = gjson.AppendJSONString(out, items[i].ID)
	}
	out = append(out, ']')
	if slices.ContainsFunc(items, func(item intake.Item) bool { return item.Event != nil }) {
		out = appendCopies(out, items)
	}
	return append(out, "}\n"...)
}

// appendCopies writes the members of a [wire.Accepted] that tell of events.
func appendCopies(out []byte, items []intake.Item) []byte {
	copies, skipped := make([]int, len(items)), []wire.Skipped{}
	for i, item := range items {
		copies[i] = 1
		if item.Event != nil {
			copies[i], skipped = item.Event.Copies, append(skipped, item.Skips()...)
		}
	}
	copiesJSON, _ := json.Marshal(copies) // strings and numbers always encode
	skippedJSON, _ := json.Marshal(skipped)
	return fmt.Appendf(out, `,"copies":%s,"skipped":%s`, copiesJSON, skippedJSON)
}

// results writes [wire.Results], and counts the refusals.
func (a *submitAPI) results(c *call, items []intake.Item, lines []int32) []byte {
	out := append(make([]byte, 0, 16+40*len(items)), `{"results":[`...)
	for i, item := range items {
		if i > 0 {
			out = append(out, ',')
		}
		if item.Err == nil {
			out = append(item.AppendMembers(append(out, '{')), '}')
			continue
		}
		p := problem.Of(item.Err)
		a.intake.Refused(p.Code, 1)
		c.setRetryHeaders(p)
		result, _ := json.Marshal(wire.Result{Error: p.Detail, Status: p.Status, Code: p.Code, Line: int(lines[i]), Field: p.Field})
		out = append(out, result...)
	}
	return append(out, "]}\n"...)
}
