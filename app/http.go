package app

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/net/netutil"

	"github.com/sluice/sluice/internal/health"
	"github.com/sluice/sluice/internal/sockets"
)

const (
	maxHeaderBytes = 64 << 10
	headerTimeout  = 10 * time.Second
	// Every request has these, since even a body that nobody reads is waited for before the answer goes.
	// The API moves them on for as long as a transfer makes progress.
	requestTimeout = 15 * time.Second
	answerTimeout  = 2 * requestTimeout
	idleTimeout    = 2 * time.Minute
	// closeTimeout is how long answers that are still being written get, once the services have stopped.
	closeTimeout = time.Second
	maxScrapes   = 4
)

// httpServer is the process's HTTP server: probes and metrics, and in front of ingest once that is mounted.
type httpServer struct {
	url     string
	server  *http.Server
	served  chan struct{}
	health  *health.Monitor
	metrics http.Handler
	api     atomic.Pointer[http.Handler]
}

func listen(address string, secure *tls.Config, clients int, monitor *health.Monitor, metrics prometheus.Gatherer, log *slog.Logger) (*httpServer, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w: choose another address with --http", err)
	}
	bound := listener.Addr().(*net.TCPAddr)
	host := bound.IP.String()
	if bound.IP.IsUnspecified() {
		host = "localhost"
	}
	scheme := "http://"
	listener = netutil.LimitListener(listener, min(clients, sockets.Clients()))
	if secure != nil {
		scheme, listener = "https://", tls.NewListener(listener, secure)
	}
	w := &httpServer{
		url: scheme + net.JoinHostPort(host, strconv.Itoa(bound.Port)), served: make(chan struct{}), health: monitor,
		metrics: promhttp.HandlerFor(metrics, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes, ErrorHandling: promhttp.ContinueOnError}),
	}
	w.server = newServer(w, log)
	go func() {
		defer close(w.served)
		_ = w.server.Serve(listener) // it retries passing faults, so it ends only when closed
	}()
	return w, nil
}

func newServer(h http.Handler, log *slog.Logger) *http.Server {
	return &http.Server{
		Handler: h, MaxHeaderBytes: maxHeaderBytes, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		ReadHeaderTimeout: headerTimeout, ReadTimeout: requestTimeout, WriteTimeout: answerTimeout, IdleTimeout: idleTimeout,
	}
}

func (w *httpServer) mount(api http.Handler) { w.api.Store(&api) }

func (w *httpServer) ServeHTTP(rw http.ResponseWriter, r *http.Request) {
	switch api := w.api.Load(); {
	case r.URL.Path == "/healthz":
		if problem := w.health.Alive(); problem != nil {
			http.Error(rw, problem.Error(), http.StatusServiceUnavailable)
		} else {
			_, _ = fmt.Fprintln(rw, "ok")
		}
	case r.URL.Path == "/metrics":
		w.metrics.ServeHTTP(rw, r)
	case r.URL.Path != "/readyz" && api != nil:
		(*api).ServeHTTP(rw, r)
	default:
		switch problems := w.health.Ready(); {
		case problems != nil:
			rw.Header().Set("Retry-After", "1")
			http.Error(rw, problems.Error(), http.StatusServiceUnavailable)
		case r.URL.Path == "/readyz":
			_, _ = fmt.Fprintln(rw, "ready")
		default:
			http.Error(rw, "this process does not run ingest, so it serves only /healthz, /readyz and /metrics", http.StatusNotFound)
		}
	}
}

func (w *httpServer) close() {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	if w.server.Shutdown(ctx) != nil {
		_ = w.server.Close()
	}
	<-w.served
}
