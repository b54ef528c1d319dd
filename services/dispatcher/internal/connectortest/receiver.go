package connectortest

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/config"
)

type Received struct {
	*http.Request
	Text string // the body
}

// Receiver is an HTTP server that keeps what it is sent.
type Receiver struct {
	*httptest.Server
	Inbox[Received]
	Conns atomic.Int32
}

func NewReceiver(t testing.TB, answer http.HandlerFunc) *Receiver {
	r := &Receiver{}
	r.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		r.Add(Received{req.Clone(context.Background()), string(body)})
		req.Body = io.NopCloser(strings.NewReader(string(body)))
		if answer != nil {
			answer(w, req)
		}
	}))
	r.Config.Protocols = new(http.Protocols)
	r.Config.Protocols.SetHTTP1(true)
	r.Config.Protocols.SetUnencryptedHTTP2(true)
	r.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			r.Conns.Add(1)
		}
	}
	t.Cleanup(r.Close)
	return r
}

func Receive(t testing.TB, answer http.HandlerFunc) *Receiver {
	r := NewReceiver(t, answer)
	r.Start()
	return r
}

func Reply(w http.ResponseWriter, status int, body string) {
	w.WriteHeader(status)
	fmt.Fprint(w, body)
}

func WriteFile(t testing.TB, path, content string) string {
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// Certify makes one certificate that serves 127.0.0.1 as authority, server and client.
func Certify(t testing.TB) (*config.TLS, *tls.Config) {
	public, private, _ := ed25519.GenerateKey(rand.Reader)
	template := &x509.Certificate{
		IsCA: true, BasicConstraintsValid: true, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, DNSNames: []string{"receiver.test"},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	cert := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: Must(x509.CreateCertificate(rand.Reader, template, template, public, private))})
	key := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: Must(x509.MarshalPKCS8PrivateKey(private))})
	dir := t.TempDir()
	files := &config.TLS{Cert: WriteFile(t, filepath.Join(dir, "cert"), string(cert)), Key: WriteFile(t, filepath.Join(dir, "key"), string(key))}
	files.CA = files.Cert
	server := &tls.Config{Certificates: []tls.Certificate{Must(tls.X509KeyPair(cert, key))}, ClientCAs: x509.NewCertPool()}
	server.ClientCAs.AppendCertsFromPEM(cert)
	return files, server
}

// ServeRaw hands each connection to serve, and closes it afterwards.
func ServeRaw(t *testing.T, serve func(net.Conn)) (address string) {
	l := Must(net.Listen("tcp", "127.0.0.1:0"))
	var wg sync.WaitGroup
	wg.Go(func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			wg.Go(func() {
				defer conn.Close()
				serve(conn)
			})
		}
	})
	t.Cleanup(func() { l.Close(); wg.Wait() })
	return l.Addr().String()
}
