package app

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"
)

// pipes is a listener whose connections wait on a test's own clock.
type pipes chan net.Conn

func (p pipes) Accept() (net.Conn, error) {
	if conn, open := <-p; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (p pipes) Close() error { close(p); return nil }
func (pipes) Addr() net.Addr { return &net.TCPAddr{} }

func TestAStalledClientIsLetGo(t *testing.T) {
	const halfABody = " HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n1"
	for _, request := range []string{
		"POST /healthz" + halfABody, "OPTIONS *" + halfABody, "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n",
	} {
		synctest.Test(t, func(t *testing.T) {
			server, listener := newServer(&httpServer{}, slog.New(slog.DiscardHandler)), make(pipes)
			go func() { _ = server.Serve(listener) }()
			defer server.Close()
			client, conn := net.Pipe()
			listener <- conn
			fmt.Fprint(client, request)
			time.Sleep(answerTimeout + time.Second)
			if n, err := client.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
				t.Errorf("%q: read %d bytes, %v", request, n, err)
			}
		})
	}
}

func TestTheTimeoutsDoNotCutASlowHandlerShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, listener := newServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(2 * answerTimeout)
			_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Second)) // as the API does
			fmt.Fprint(w, "context: ", r.Context().Err())
		}), slog.New(slog.DiscardHandler)), make(pipes)
		go func() { _ = server.Serve(listener) }()
		defer server.Close()
		client, conn := net.Pipe()
		listener <- conn
		fmt.Fprint(client, "GET / HTTP/1.0\r\n\r\n")
		if answer, _ := io.ReadAll(client); !bytes.HasSuffix(answer, []byte("context: <nil>")) {
			t.Errorf("%q", answer)
		}
	})
}
