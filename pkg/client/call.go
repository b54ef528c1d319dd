package client

import (
	"bytes"
	"context"
	"encoding/json"
	"iter"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/sluice/sluice/pkg/wire"
)

const jsonLines = "application/x-ndjson"

// api is what every group of calls is made with.
type api struct {
	endpoint *endpoint
	retries  retryPolicy
}

func call[T any](ctx context.Context, a *api, r request) (answer T, err error) {
	err = a.retries.run(ctx, func(deadline time.Time) *failure {
		ctx, cancel := context.WithDeadline(ctx, deadline)
		defer cancel()
		resp, failed := a.endpoint.do(ctx, r)
		if failed == nil && json.Unmarshal(resp.body, &answer) != nil {
			failed = a.endpoint.foreign(resp)
		}
		if failed != nil && r.once {
			failed.temporary = false
		}
		return failed
	})
	return answer, err
}

// get takes the query as [params] does.
func get[T any](ctx context.Context, a *api, path string, query ...string) (T, error) {
	return call[T](ctx, a, request{method: http.MethodGet, path: path, query: params(query...)})
}

func post[Answer, Body any](ctx context.Context, a *api, path string, value Body) (Answer, error) {
	return callWithJSON[Answer](ctx, a, request{method: http.MethodPost, path: path}, value)
}

func callWithJSON[Answer, Body any](ctx context.Context, a *api, r request, value Body) (answer Answer, err error) {
	r.contentType = wire.JSONType
	if r.body, err = marshalLine(value); err != nil {
		return answer, invalid(err)
	}
	return call[Answer](ctx, a, r)
}

// marshalLine returns value as a line of JSON. Unlike [json.Marshal] it leaves <, > and & as they are, so that a caller's
// own JSON neither changes nor grows past its limit.
func marshalLine[T any](value T) ([]byte, error) {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return line.Bytes(), err
}

// submit posts messages or commands as JSON lines, and returns once all are on disk.
func submit(ctx context.Context, a *api, path string, lines []byte) (wire.Accepted, error) {
	accepted, err := call[wire.Accepted](ctx, a, request{method: http.MethodPost, path: path, contentType: jsonLines, body: lines})
	if err == nil && len(accepted.IDs) == 0 {
		err = unconfirmedError{&ForeignError{Server: a.endpoint.name, Status: http.StatusOK}}
	}
	return accepted, err
}

// list yields the items of one page after another, at most limit unless that is 0, and ends at the first error.
func list[Page, Item any](ctx context.Context, a *api, path string, filter []string, limit int, open func(Page) (items []Item, next string)) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		query := params(filter...)
		for count := 0; limit == 0 || count < limit; {
			size := wire.MaxPage
			if limit > 0 {
				size = min(size, limit-count)
			}
			query.Set("limit", strconv.Itoa(size))
			page, err := call[Page](ctx, a, request{method: http.MethodGet, path: path, query: query})
			if err != nil {
				yield(*new(Item), err)
				return
			}
			items, next := open(page)
			for _, item := range items {
				if count++; !yield(item, nil) {
					return
				}
			}
			if next == "" {
				return
			}
			query.Set("after", next)
		}
	}
}

// params builds a query from names and values, leaving out those that are empty.
func params(pairs ...string) url.Values {
	query := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			query.Set(pairs[i], pairs[i+1])
		}
	}
	return query
}

// timeParam is empty for the zero time.
func timeParam(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339Nano)
}

// flagParam is empty for false.
func flagParam(set bool) string {
	if set {
		return "true"
	}
	return ""
}
