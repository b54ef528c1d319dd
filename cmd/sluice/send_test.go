package main

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/pkg/wire"
)

func TestASendWhoseAnswerIsLostSaysHowToRepeatItSafely(t *testing.T) {
	for name, send := range map[string]func(context.Context, *cli) error{
		"send": func(ctx context.Context, c *cli) error {
			return sendOne(ctx, c, wire.Message{Route: "sms", Payload: []byte("1")}, false)
		},
		"publish": func(ctx context.Context, c *cli) error {
			return publishOne(ctx, c, wire.Message{Topic: "paid", Payload: []byte("1")})
		},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			ids := make(chan string, 1)
			server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				ids <- gjson.GetBytes(body, "id").Str
				interrupt()
				<-r.Context().Done()
			}))
			defer server.Close()
			c := newCLI(os.Stdin, os.Stdout, os.Stderr)
			c.server, c.options.Timeout = server.URL, scriptPatience
			if err := c.connect(); err != nil {
				t.Fatal(err)
			}
			defer c.api.Close()
			advised, _ := errors.AsType[advisedError](send(ctx, c))
			if want := "--id " + <-ids; !strings.Contains(advised.advice, want) {
				t.Errorf("the advice is %q, want one with %q", advised.advice, want)
			}
		})
	}
}
