// Package transport makes and keeps the connections of connectors: through the address guard and a proxy,
// and idle between requests.
package transport

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpproxy"
	"golang.org/x/net/proxy"

	"github.com/sluice/sluice/internal/guard"
)

// maxProxyAnswer bounds what is read of a proxy's answer to CONNECT.
const maxProxyAnswer = 16 << 10

// Dialer opens TCP connections.
type Dialer struct {
	// Guard, unless nil, limits the addresses that can be reached, with or without a proxy.
	Guard *guard.Guard
	// Proxy, unless nil, is an http, https or socks5 proxy. It is the operator's, so the guard does not apply to it.
	Proxy *url.URL
}

// NewDialer returns the way to an HTTP origin: through the guard, and the proxy that the environment names for it.
func NewDialer(origin *url.URL, g *guard.Guard) (Dialer, error) {
	via, err := httpproxy.FromEnvironment().ProxyFunc()(origin)
	return Dialer{Guard: g, Proxy: via}, err
}

// DialContext connects to address, through a tunnel if there is a proxy.
func (d Dialer) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	if d.Proxy == nil {
		var direct net.Dialer
		if d.Guard != nil {
			direct.Control = d.Guard.Control
		}
		return direct.DialContext(ctx, network, address)
	}
	if d.Guard == nil {
		return d.tunnel(ctx, address)
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	var addrs []netip.Addr
	addrs, err = d.Guard.Resolve(ctx, host)
	if err != nil {
		return nil, err
	}
	var conn net.Conn
	for _, addr := range addrs {
		conn, err = d.tunnel(ctx, net.JoinHostPort(addr.String(), port))
		if err == nil {
			break
		}
	}
	return conn, err
}

// Forwards reports whether requests for origin are handed to the proxy whole, as is usual for plain HTTP,
// in place of going through a tunnel. Guarded ones never are: the proxy would resolve the name itself.
func (d Dialer) Forwards(origin *url.URL) bool {
	return d.Proxy != nil && !d.socks() && d.Guard == nil && origin.Scheme == "http"
}

func (d Dialer) socks() bool { return d.Proxy.Scheme == "socks5" || d.Proxy.Scheme == "socks5h" }

// DialProxy connects to the HTTP proxy itself.
func (d Dialer) DialProxy(ctx context.Context) (net.Conn, error) {
	if d.Proxy.Scheme == "https" {
		return new(tls.Dialer).DialContext(ctx, "tcp", Address(d.Proxy))
	}
	return new(net.Dialer).DialContext(ctx, "tcp", Address(d.Proxy))
}

// ProxyAuthorization returns the value of that header, or "" if the proxy has no credentials.
func (d Dialer) ProxyAuthorization() string {
	if d.Proxy == nil || d.Proxy.User == nil {
		return ""
	}
	password, _ := d.Proxy.User.Password()
	return BasicAuth(d.Proxy.User.Username(), password)
}

func (d Dialer) tunnel(ctx context.Context, address string) (net.Conn, error) {
	if d.socks() {
		socks, err := proxy.FromURL(d.Proxy, proxy.Direct)
		if err != nil {
			return nil, err
		}
		return socks.(proxy.ContextDialer).DialContext(ctx, "tcp", address)
	}
	conn, err := d.DialProxy(ctx)
	if err != nil {
		return nil, fmt.Errorf("proxy: %w", err)
	}
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	err = d.connect(conn, address)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("proxy: %w", err)
	}
	return conn, nil
}

func (d Dialer) connect(conn net.Conn, address string) error {
	req := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	if auth := d.ProxyAuthorization(); auth != "" {
		req.Header.Set("Proxy-Authorization", auth)
	}
	if err := req.Write(conn); err != nil {
		return err
	}
	// The buffer can be dropped: in HTTP and TLS the far end says nothing until it is spoken to.
	resp, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, maxProxyAnswer)), req) //nolint:bodyclose // the body is the tunnel
	if err != nil {
		return err
	}
	if resp.StatusCode/100 != 2 {
		return fmt.Errorf("CONNECT was answered with %s", resp.Status)
	}
	return nil
}

// Address returns the host and port of an http or https URL.
func Address(u *url.URL) string {
	port := u.Port()
	switch {
	case port != "":
	case u.Scheme == "https":
		port = "443"
	default:
		port = "80"
	}
	return net.JoinHostPort(u.Hostname(), port)
}

// BasicAuth returns the value of an authorization header in the Basic scheme.
func BasicAuth(user, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))
}

// OriginTLS returns the settings for speaking one protocol to an https origin, or nil for an http one.
func OriginTLS(origin *url.URL, settings *tls.Config, protocol string) *tls.Config {
	if origin.Scheme != "https" {
		return nil
	}
	settings = settings.Clone()
	settings.ServerName, settings.NextProtos = origin.Hostname(), []string{protocol}
	settings.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	return settings
}

// RefusedProtocol reports whether a TLS handshake failed because the server does not speak the protocol that
// it was offered. crypto/tls does not export the alerts that it receives.
func RefusedProtocol(err error) bool {
	return strings.HasSuffix(err.Error(), "no application protocol")
}
