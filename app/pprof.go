package app

import (
	"fmt"
	"net"
	"net/http"
	"net/http/pprof"
)

// serveProfiles listens apart from the API, so that no token or proxy rule can expose it.
func (a *App) serveProfiles() error {
	if a.options.Pprof == "" {
		return nil
	}
	listener, err := net.Listen("tcp", a.options.Pprof)
	if err != nil {
		return fmt.Errorf("--pprof: %w", err)
	}
	// The command line is left out, as it may hold a token.
	mux := http.NewServeMux()
	mux.HandleFunc("/debug/pprof/", pprof.Index)
	mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	server := &http.Server{Handler: mux, ReadHeaderTimeout: headerTimeout}
	go func() { _ = server.Serve(listener) }() // it ends only when closed
	a.closers = append(a.closers, func() { _ = server.Close() })
	return nil
}
