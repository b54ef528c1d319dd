package config

import (
	"crypto/sha256"
	"encoding/binary"
)

// Fingerprint returns a hash of all the connector's settings, its name included. Fingerprints are stored, so
// the same settings must give the same one in every version. A secret in env or a file counts by its name.
func (c *Connector) Fingerprint() uint64 { return fingerprint(c) }

// TargetFingerprint is Fingerprint for the section of the connector's kind alone, such as http. It stays the
// same when the connector is renamed or its limits change.
func (c *Connector) TargetFingerprint() uint64 {
	return fingerprint(&Connector{HTTP: c.HTTP, Slack: c.Slack, SMTP: c.SMTP, NATS: c.NATS, Stdout: c.Stdout})
}

// fingerprint hashes the stored form, which leaves out what is not set, so a new setting changes no old hash.
func fingerprint(c *Connector) uint64 {
	sum := sha256.Sum256(Encode(c).JSON())
	return binary.BigEndian.Uint64(sum[:])
}
