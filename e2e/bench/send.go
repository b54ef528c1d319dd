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

var client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1024, DisableCompression: true}}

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
		response, err := client.Do(request)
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

// A sender submits the items numbered from first up to, but not including, end, and returns once all are accepted.
type sender func(ctx context.Context, first, end int) error

// overHTTP posts the items, so many lines a request, taking turns among urls.
func overHTTP(item func([]byte, int) []byte, lines, senders int, urls ...string) sender {
	return inParallel(item, lines, senders, func(ctx context.Context, sender, _ int, body []byte) error {
		// Benthos would take what follows a last newline for one more message.
		return post(ctx, urls[sender%len(urls)], bytes.TrimSuffix(body, []byte("\n")))
	})
}

// inParallel has that many senders submit bodies of so many items. first is the number of a body's first item.
func inParallel(item func([]byte, int) []byte, lines, senders int, submit func(ctx context.Context, sender, first int, body []byte) error) sender {
	return func(ctx context.Context, first, end int) error {
		group, ctx := errgroup.WithContext(ctx)
		var taken atomic.Int64
		for i := range senders {
			group.Go(func() error {
				var body []byte
				for {
					from := first + int(taken.Add(1)-1)*lines
					if from >= end {
						return nil
					}
					body = body[:0]
					for n := from; n < min(from+lines, end); n++ {
						body = item(body, n)
					}
					if err := submit(ctx, i, from, body); err != nil {
						return err
					}
				}
			})
		}
		return group.Wait()
	}
}

// overNATS makes a stock JetStream publish of each message.
func overNATS(w work, url, subject string) sender {
	return func(ctx context.Context, first, end int) error {
		conn, err := nats.Connect(url)
		if err != nil {
			return err
		}
		defer conn.Close()
		js, err := jetstream.New(conn, jetstream.WithPublishAsyncTimeout(stallTimeout))
		if err != nil {
			return err
		}
		var window [natsWindow]jetstream.PubAckFuture
		var payloads [natsWindow][]byte
		for n := first; n < end+natsWindow; n++ {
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
			if n >= end {
				continue
			}
			payloads[slot] = w.appendPayload(payloads[slot][:0], n)
			header := w.header(n, jetstream.MsgIDHeader)
			if window[slot], err = js.PublishMsgAsync(&nats.Msg{Subject: subject, Header: header, Data: payloads[slot]}); err != nil {
				return err
			}
		}
		return nil
	}
}
