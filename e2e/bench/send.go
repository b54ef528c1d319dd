package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
)

// How many requests or publishes await their answers at once.
const (
	bulkSenders   = 32
	singleSenders = 64
	natsWindow    = 256
)

var httpClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1024, DisableCompression: true}}

// refusals counts the 503s that post has met.
var refusals atomic.Int64

// post sends body until it is accepted, waiting as long as a 503 asks.
func post(ctx context.Context, url string, body []byte) error { return postWith(ctx, url, nil, body) }

func postWith(ctx context.Context, url string, header http.Header, body []byte) error {
	for {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
		if err != nil {
			return err
		}
		maps.Copy(request.Header, header)
		response, err := httpClient.Do(request)
		if err != nil {
			return err
		}
		if response.StatusCode/100 == 2 {
			_, err = io.Copy(io.Discard, response.Body)
			response.Body.Close()
			return err
		}
		answer, _ := io.ReadAll(response.Body)
		response.Body.Close()
		seconds, err := strconv.Atoi(response.Header.Get("Retry-After"))
		if response.StatusCode != http.StatusServiceUnavailable || err != nil {
			return fmt.Errorf("POST %s: %s: %s", url, response.Status, answer)
		}
		refusals.Add(1)
		if err := sleep(ctx, time.Duration(seconds)*time.Second); err != nil {
			return fmt.Errorf("%w, after %s", err, answer)
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// A sender makes the items numbered from first up to, but not including, end. That is kept apart from
// submitting them, so that it can be done before the clock starts.
type sender func(first, end int) submission

// A submission submits items that are already made, and returns once all are accepted.
type submission func(context.Context) error

// inParallel makes a request of each so many items, and has that many senders submit them.
func inParallel[R any](items, senders int, request func(first, end int) R, submit func(ctx context.Context, sender int, request R) error) sender {
	return func(first, end int) submission {
		var requests []R
		for n := first; n < end; n += items {
			requests = append(requests, request(n, min(n+items, end)))
		}
		return func(ctx context.Context) error {
			group, ctx := errgroup.WithContext(ctx)
			var taken atomic.Int64
			for i := range senders {
				group.Go(func() error {
					for next := taken.Add(1); next <= int64(len(requests)); next = taken.Add(1) {
						if err := submit(ctx, i, requests[next-1]); err != nil {
							return err
						}
					}
					return nil
				})
			}
			return group.Wait()
		}
	}
}

// overHTTP posts the items, so many lines a request, taking turns among urls.
func overHTTP(item func([]byte, int) []byte, lines, senders int, urls ...string) sender {
	var buffer []byte
	body := func(first, end int) []byte {
		buffer = buffer[:0]
		for n := first; n < end; n++ {
			buffer = item(buffer, n)
		}
		// Benthos would take what follows a last newline for one more message.
		return bytes.Clone(bytes.TrimSuffix(buffer, []byte("\n")))
	}
	return inParallel(lines, senders, body, func(ctx context.Context, sender int, body []byte) error {
		return post(ctx, urls[sender%len(urls)], body)
	})
}

// overNATS makes a stock JetStream publish of each message.
func overNATS(w work, url, subject string) sender {
	return func(first, end int) submission {
		var messages []*nats.Msg
		for n := first; n < end; n++ {
			messages = append(messages, &nats.Msg{Subject: subject, Header: w.header(n, jetstream.MsgIDHeader), Data: w.appendPayload(nil, n)})
		}
		return func(ctx context.Context) error {
			return withJetStream(url, func(js jetstream.JetStream) error { return publishAll(ctx, js, messages) })
		}
	}
}

// publishAll keeps natsWindow publishes awaiting their replies.
func publishAll(ctx context.Context, js jetstream.JetStream, messages []*nats.Msg) (err error) {
	var window [natsWindow]jetstream.PubAckFuture
	for n := range len(messages) + natsWindow {
		slot := n % natsWindow
		if reply := window[slot]; reply != nil {
			select {
			case <-reply.Ok():
			case err := <-reply.Err():
				return err
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
		if n < len(messages) {
			if window[slot], err = js.PublishMsgAsync(messages[n]); err != nil {
				return err
			}
		}
	}
	return nil
}

func withJetStream(url string, use func(jetstream.JetStream) error) error {
	conn, err := nats.Connect(url)
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := jetstream.New(conn, jetstream.WithPublishAsyncTimeout(stallTimeout))
	if err != nil {
		return err
	}
	return use(js)
}
