package transport

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/internal/guard"
)

func TestAProxyIsNoWayRoundTheGuard(t *testing.T) {
	// The proxy dials nothing: it plays the far end of each tunnel itself.
	asked := make(chan string, 1)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked <- r.Method + " " + r.RequestURI + " " + r.Header.Get("Proxy-Authorization")
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\n")
		_, _ = io.CopyN(conn, conn, 4)
	}))
	defer proxy.Close()
	via, _ := url.Parse(strings.Replace(proxy.URL, "//", "//u:p@", 1))
	target := "localhost:" + via.Port()

	d := Dialer{Guard: guard.New(nil), Proxy: via}
	_, err := d.DialContext(t.Context(), "tcp", target)
	if _, refused := errors.AsType[*guard.RefusedError](err); !refused || len(asked) > 0 {
		t.Fatalf("got %v", err)
	}
	if d.Forwards(&url.URL{Scheme: "http", Host: target}) {
		t.Error("a guarded request would be handed to the proxy by name")
	}

	d.Guard = guard.New([]netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")})
	conn, err := d.DialContext(t.Context(), "tcp", target)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if got, want := <-asked, "CONNECT "+via.Host+" Basic dTpw"; got != want {
		t.Errorf("the proxy got %q, want %q", got, want)
	}
	fmt.Fprint(conn, "ping")
	if echo, _ := io.ReadAll(conn); string(echo) != "ping" {
		t.Errorf("the tunnel gave %q", echo)
	}
}

type closer struct{ closed atomic.Bool }

func (c *closer) Close() error {
	c.closed.Store(true)
	return nil
}

func TestIdleConnectionsGrowOld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var pool Pool[*closer]
		var old, young, late closer
		pool.Put(&old)
		time.Sleep(time.Second)
		pool.Put(&young)
		time.Sleep(IdleTimeout - time.Second)
		synctest.Wait()
		if got, _ := pool.Take(); !old.closed.Load() || young.closed.Load() || got != &young {
			t.Fatalf("closed: old %t, young %t", old.closed.Load(), young.closed.Load())
		}
		pool.Put(&young)
		time.Sleep(IdleTimeout)
		synctest.Wait()
		if !young.closed.Load() || pool.reaper != nil {
			t.Fatal("an unused pool keeps a connection or a timer")
		}
		pool.Close()
		pool.Put(&late)
		if !late.closed.Load() {
			t.Fatal("a closed pool kept a connection")
		}
	})
}

func TestStillIdleWithoutADescriptor(t *testing.T) {
	near, far := net.Pipe()
	s := NewSocket(near)
	defer s.Close()
	if !s.StillIdle() {
		t.Error("an open connection is not idle")
	}
	far.Close()
	if s.StillIdle() {
		t.Error("a closed connection is idle")
	}
}

func TestASocketThatWasLentIsGivenBackBeforeADial(t *testing.T) {
	var full, empty Pool[*closer]
	defer full.Close()
	conns := make([]closer, allIdle.most+1)
	Lend(1)
	for i := range conns {
		full.Put(&conns[i])
	}
	kept := !conns[0].closed.Load()
	Lend(-1)
	empty.Take()
	if !kept || !conns[0].closed.Load() || conns[1].closed.Load() {
		t.Error("the oldest, and only it, should have been closed, and only at the end")
	}
}

func TestPoolsShareOneBoundOnIdleConnections(t *testing.T) {
	pools, conns := make([]Pool[*closer], allIdle.most+1), make([]closer, allIdle.most+1)
	for i := range pools {
		pools[i].Put(&conns[i])
		defer pools[i].Close()
	}
	if _, kept := pools[0].Take(); kept || !conns[0].closed.Load() || conns[1].closed.Load() {
		t.Error("the oldest, and only it, should have been closed")
	}
}
