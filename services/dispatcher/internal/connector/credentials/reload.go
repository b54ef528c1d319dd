// Package credentials reads a connector's secrets and TLS files, follows them as they change, and fetches OAuth2 tokens.
package credentials

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"maps"
	"os"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/config"
)

// ReloadEvery is how soon a secret or TLS file that changed is picked up.
const ReloadEvery = time.Second

// Values holds the values of a connector's secrets.
type Values map[config.Secret]string

// Reloader holds a T that is built from secrets and TLS files on first use, and again when they change.
type Reloader[T interface{ Close() }] struct {
	Secrets []config.Secret
	Files   *config.TLS
	Build   func(Values) (T, error)

	mu     sync.Mutex
	readAt time.Time // zero if the next Get must read
	values Values    // what value was built from; nil if there is no value
	stamps string    // the same, for the TLS files
	value  T
	err    error // of the last read
	closed bool
}

// Get returns the value, after reading the secrets again if it is time to.
func (r *Reloader[T]) Get(now time.Time) (T, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.readAt.IsZero() || now.Sub(r.readAt).Abs() >= ReloadEvery {
		r.readAt, r.err = now, r.read()
	}
	return r.value, r.err
}

func (r *Reloader[T]) read() error {
	values := make(Values, len(r.Secrets))
	for _, secret := range r.Secrets {
		var err error
		values[secret], err = secret.Resolve()
		if err != nil {
			return err
		}
	}
	stamps := fileStamps(r.Files)
	if r.values != nil && stamps == r.stamps && maps.Equal(values, r.values) {
		return nil
	}
	value, err := r.Build(values)
	if err != nil {
		return err
	}
	if r.values != nil {
		r.value.Close()
	}
	if r.closed {
		value.Close() // it still serves this request, and keeps nothing afterwards
	}
	r.value, r.values, r.stamps = value, values, stamps
	return nil
}

// Invalidate makes the next Get read the secrets again: the receiver has just refused them.
func (r *Reloader[T]) Invalidate() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.readAt = time.Time{}
}

// Close closes the value, and any that is built later.
func (r *Reloader[T]) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	if r.values != nil {
		r.value.Close()
	}
}

// fileStamps returns a text that changes when one of the files does.
func fileStamps(files *config.TLS) (stamps string) {
	if files == nil {
		return ""
	}
	for _, path := range []string{files.CA, files.Cert, files.Key} {
		if info, err := os.Stat(path); err == nil {
			stamps += fmt.Sprintln(info.Size(), info.ModTime().UnixNano())
		}
	}
	return stamps
}

// LoadTLS reads the files, which may be nil. An authority replaces the system's.
func LoadTLS(files *config.TLS) (*tls.Config, error) {
	settings := &tls.Config{MinVersion: tls.VersionTLS12, Renegotiation: tls.RenegotiateOnceAsClient}
	if files == nil {
		return settings, nil
	}
	if files.CA != "" {
		pem, err := os.ReadFile(files.CA)
		if err != nil {
			return nil, fmt.Errorf("tls.ca: %w", err)
		}
		settings.RootCAs = x509.NewCertPool()
		if !settings.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("tls.ca: %s holds no PEM certificate", files.CA)
		}
	}
	if files.Cert != "" {
		pair, err := tls.LoadX509KeyPair(files.Cert, files.Key)
		if err != nil {
			return nil, fmt.Errorf("tls.cert and tls.key: %w", err)
		}
		settings.Certificates = []tls.Certificate{pair}
		// Some servers ask for it by renegotiating, and may do so for each request.
		settings.Renegotiation = tls.RenegotiateFreelyAsClient
	}
	return settings, nil
}
