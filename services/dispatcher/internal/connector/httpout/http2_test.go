package httpout

import (
	"bytes"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	ct "github.com/sluice/sluice/services/dispatcher/internal/connectortest"
)

// receiveOnly starts a receiver that speaks one protocol, and returns the config that reaches it.
func receiveOnly(t *testing.T, protocol string, secure bool, answer http.HandlerFunc) (*ct.Receiver, config.HTTP) {
	r := ct.NewReceiver(t, answer)
	r.Config.ErrorLog, r.Config.Protocols = log.New(io.Discard, "", 0), new(http.Protocols)
	r.Config.Protocols.SetHTTP1(protocol != "h2")
	r.Config.Protocols.SetHTTP2(protocol == "h2" && secure)
	r.Config.Protocols.SetUnencryptedHTTP2(protocol == "h2" && !secure)
	if !secure {
		r.Start()
		return r, config.HTTP{URL: config.Plain(r.URL)}
	}
	files, settings := ct.Certify(t)
	r.TLS, settings.NextProtos = settings, []string{protocol}
	r.StartTLS()
	return r, config.HTTP{URL: config.Plain(r.URL), TLS: &config.TLS{CA: files.CA}}
}

func TestAReceiverThatSpeaksOnlyHTTP2(t *testing.T) {
	for _, secure := range []bool{false, true} {
		r, h := receiveOnly(t, "h2", secure, func(w http.ResponseWriter, _ *http.Request) { ct.Reply(w, http.StatusCreated, "made") })
		ct.Contains(t, ct.Expect(t, openHTTP(t, h), ct.Hello(), connector.Retry).Detail, "set http2: true")

		h.HTTP2, h.URL = true, config.Plain(r.URL+"//a|b/{{.to}}?q=1")
		h.Headers = map[string]config.Secret{"Host": config.Plain("virtual.test"), "X-Id": config.Plain("{{.id}}")}
		c := openHTTP(t, h)
		large := ct.Text(strings.Repeat("x", 3<<20)) // more than a flow-control window
		for _, payload := range []string{"1", large} {
			if out := ct.Expect(t, c, ct.Request("x/y", payload), connector.Delivered); out.Status != http.StatusCreated || out.Detail != "made" {
				t.Error(out)
			}
			if got := r.Last(); got.ProtoMajor != 2 || got.RequestURI != "//a|b/x%2Fy?q=1" || got.Host != "virtual.test" ||
				got.Header.Get("X-Id") != "m0" || got.Text != payload || got.ContentLength != int64(len(payload)) || (got.TLS != nil) != secure {
				t.Errorf("%s %s %s %v", got.Proto, got.Host, got.RequestURI, got.Header)
			}
		}
		if all := r.All(); len(all) != 2 || all[0].RemoteAddr != all[1].RemoteAddr {
			t.Errorf("%d requests, or not on one connection", len(all))
		}
	}
}

func TestAReceiverWithoutHTTP2NamesTheSetting(t *testing.T) {
	for _, secure := range []bool{false, true} {
		_, h := receiveOnly(t, "http/1.1", secure, nil)
		h.HTTP2 = true
		ct.Contains(t, ct.Expect(t, openHTTP(t, h), ct.Hello(), connector.Retry).Detail, "remove http2: true")
	}
}

func TestUnderALimitEachHTTP2RequestHasItsOwnConnection(t *testing.T) {
	const inFlight = 10
	rate := config.Rate{N: 100, Per: time.Second}
	for name, tc := range map[string]struct {
		route     config.Route
		connector config.Connector
		conns     int32
	}{
		"no limit":         {conns: 1},
		"connector's rate": {connector: config.Connector{Rate: rate}, conns: inFlight},
		"quota":            {connector: config.Connector{Quota: []config.Rate{rate}}, conns: inFlight},
		"route's rate":     {route: config.Route{Rate: rate}, conns: inFlight},
		"destination rate": {route: config.Route{DestinationRate: rate}, conns: inFlight},
	} {
		var together sync.WaitGroup
		together.Add(inFlight)
		r, h := receiveOnly(t, "h2", false, func(_ http.ResponseWriter, r *http.Request) {
			if r.ContentLength == 1 {
				together.Done()
				together.Wait()
			}
		})
		h.HTTP2, tc.connector.HTTP = true, &h
		c := ct.Open(t, New, tc.route, tc.connector, connector.Options{})
		ct.Expect(t, c, ct.Hello(), connector.Delivered)
		var wg sync.WaitGroup
		for range inFlight {
			wg.Go(func() { c.Send(t.Context(), ct.Request("", `1`), &ct.Gate{}) })
		}
		wg.Wait()
		if len(r.All()) != 1+inFlight || r.Conns.Load() != tc.conns {
			t.Errorf("%s: %d requests on %d connections", name, len(r.All()), r.Conns.Load())
		}
	}
}

// serveFrames plays an HTTP/2 server that takes the first accepted requests of a connection, and calls refuse for the rest.
func serveFrames(conn net.Conn, accepted int, refuse func(f *http2.Framer, stream uint32) error) {
	_, _ = io.CopyN(io.Discard, conn, int64(len(http2.ClientPreface)))
	f := http2.NewFramer(conn, conn)
	for err := f.WriteSettings(); err == nil; {
		var frame http2.Frame
		frame, err = f.ReadFrame()
		if data, ok := frame.(*http2.DataFrame); !ok || !data.StreamEnded() {
			continue
		}
		accepted--
		if accepted < 0 {
			err = refuse(f, frame.Header().StreamID)
			continue
		}
		var block bytes.Buffer
		_ = hpack.NewEncoder(&block).WriteField(hpack.HeaderField{Name: ":status", Value: "200"})
		err = f.WriteHeaders(http2.HeadersFrameParam{StreamID: frame.Header().StreamID, BlockFragment: block.Bytes(), EndHeaders: true, EndStream: true})
	}
}

func TestAnHTTP2RequestThatWasNotProcessedCostsNoAttempt(t *testing.T) {
	for name, refuse := range map[string]func(*http2.Framer, uint32) error{
		"GOAWAY":  func(f *http2.Framer, id uint32) error { return f.WriteGoAway(max(id, 2)-2, http2.ErrCodeNo, nil) },
		"refused": func(f *http2.Framer, id uint32) error { return f.WriteRSTStream(id, http2.ErrCodeRefusedStream) },
	} {
		t.Run(name, func(t *testing.T) {
			// A server that takes nothing at all must not be sent to again without end.
			for accepted, outcomes := range [][]connector.Kind{{connector.Retry}, {connector.Delivered, connector.Again, connector.Delivered}} {
				address := ct.ServeRaw(t, func(conn net.Conn) { serveFrames(conn, accepted, refuse) })
				c := openHTTP(t, config.HTTP{URL: config.Plain("http://" + address), HTTP2: true})
				for _, want := range outcomes {
					ct.Expect(t, c, ct.Hello(), want)
				}
			}
		})
	}
}

func TestHTTP2ThroughATunnel(t *testing.T) {
	files, settings := ct.Certify(t)
	settings.NextProtos = []string{"h2"}
	for scheme, accept := range map[string]func(net.Conn) string{"http": acceptConnect, "socks5": acceptSOCKS} {
		t.Run(scheme, func(t *testing.T) {
			// The proxy dials nothing: it plays the far end of each tunnel itself.
			proxy := scheme + "://u:p@" + ct.ServeRaw(t, func(conn net.Conn) {
				if accept(conn) == "u:p@receiver.test:443" {
					conn = tls.Server(conn, settings)
				}
				serveFrames(conn, 1, nil)
			})
			t.Setenv("HTTPS_PROXY", proxy)
			t.Setenv("HTTP_PROXY", proxy)
			for _, address := range []string{"https://receiver.test", "http://receiver.test"} {
				ct.Expect(t, openHTTP(t, config.HTTP{URL: config.Plain(address), TLS: &config.TLS{CA: files.CA}, HTTP2: true}), ct.Hello(), connector.Delivered)
			}
		})
	}
}

func TestAStalledHTTP2BodyDoesNotHoldUpItsStatus(t *testing.T) {
	_, h := receiveOnly(t, "h2", false, func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	h.HTTP2, h.Timeout = true, config.Duration(config.MaxTimeout)
	ct.Expect(t, openHTTP(t, h), ct.Hello(), connector.Delivered)
}
