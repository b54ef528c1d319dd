package app

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"sync"
	"time"
)

// certificateTTL is how long a certificate is served before its files are read again, so that a renewal needs no restart.
const certificateTTL = time.Minute

// certificate is the one that the API and the embedded NATS serve.
type certificate struct {
	certFile, keyFile string
	log               *slog.Logger

	mu       sync.Mutex
	current  *tls.Certificate
	loadedAt time.Time
}

// serverTLS returns nil if the process was given no certificate.
func (o *Options) serverTLS() (*tls.Config, error) {
	if o.TLSCert == "" {
		return nil, nil
	}
	c := &certificate{certFile: o.TLSCert, keyFile: o.TLSKey, log: o.Log}
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: c.get}, c.load()
}

func (c *certificate) load() error {
	c.loadedAt = time.Now()
	pair, err := tls.LoadX509KeyPair(c.certFile, c.keyFile)
	if err != nil {
		return fmt.Errorf("--tls-cert %s with --tls-key %s: %w", c.certFile, c.keyFile, err)
	}
	c.current = &pair
	return nil
}

func (c *certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.loadedAt) > certificateTTL {
		if err := c.load(); err != nil {
			c.log.Warn("cannot read the certificate again; serving the last one", "error", err)
		}
	}
	return c.current, nil
}
