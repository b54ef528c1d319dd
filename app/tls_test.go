package app

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"log/slog"
	"math/big"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"
)

func TestARenewedCertificateIsServedAndABrokenOneIsNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		file := filepath.Join(t.TempDir(), "both.pem")
		issue := func(serial int64) {
			public, private, _ := ed25519.GenerateKey(rand.Reader)
			template := &x509.Certificate{SerialNumber: big.NewInt(serial)}
			cert, certErr := x509.CreateCertificate(rand.Reader, template, template, public, private)
			key, keyErr := x509.MarshalPKCS8PrivateKey(private)
			text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
			if err := errors.Join(certErr, keyErr, os.WriteFile(file, text, 0o600)); err != nil {
				t.Fatal(err)
			}
		}
		issue(1)
		config, err := (&Options{TLSCert: file, TLSKey: file, Log: slog.New(slog.DiscardHandler)}).serverTLS()
		if err != nil {
			t.Fatal(err)
		}
		expect := func(after time.Duration, serial int64) {
			t.Helper()
			time.Sleep(after)
			if served, err := config.GetCertificate(nil); err != nil || served.Leaf.SerialNumber.Int64() != serial {
				t.Fatalf("it does not serve certificate %d: %v", serial, err)
			}
		}
		issue(2)
		expect(certificateTTL/2, 1)
		expect(certificateTTL, 2)
		if err := os.WriteFile(file, []byte("-----BEGIN CERT"), 0o600); err != nil {
			t.Fatal(err)
		}
		expect(2*certificateTTL, 2)
		issue(3)
		expect(2*certificateTTL, 3)
	})
}
