package api

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/config"
)

// keyDigest is a digest, so that comparing takes the same time whatever the lengths. The zero value matches nothing.
type keyDigest [sha256.Size]byte

func digestOf(value string) keyDigest {
	if value == "" {
		return keyDigest{}
	}
	return sha256.Sum256([]byte(value))
}

func (s keyDigest) equal(other keyDigest) bool {
	return subtle.ConstantTimeCompare(s[:], other[:]) == 1 && s != keyDigest{}
}

// routingKeysTTL is how long resolved keys are used, so that a key's file can be replaced.
const routingKeysTTL = time.Second

// routingKeys holds the policies' keys, resolved.
type routingKeys struct {
	mu       sync.Mutex
	config   *config.Snapshot
	resolved time.Time
	keys     map[string]keyDigest // by policy
	failed   error
}

// find compares given with every key, in constant time. It returns "" unless exactly one policy has it,
// with an error if that may be the config's fault.
func (r *routingKeys) find(cfg *config.Snapshot, given keyDigest) (policy string, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.config != cfg || time.Since(r.resolved) > routingKeysTTL {
		r.config, r.resolved, r.keys, r.failed = cfg, time.Now(), map[string]keyDigest{}, nil
		for name, p := range cfg.Policies() {
			value, err := p.RoutingKey.Resolve()
			r.keys[name], r.failed = digestOf(value), errors.Join(r.failed, err)
		}
	}
	var matches []string
	for name, key := range r.keys {
		if key.equal(given) {
			matches = append(matches, name)
		}
	}
	switch len(matches) {
	case 0:
		return "", r.failed
	case 1:
		return matches[0], nil
	}
	return "", errors.New("these policies have the same one: " + strings.Join(matches, ", "))
}
