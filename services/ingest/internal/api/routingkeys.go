package api

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"log/slog"
	"maps"
	"slices"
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

// routingKeys holds the policies' keys, resolved. It is safe for concurrent use.
type routingKeys struct {
	log *slog.Logger

	mu     sync.Mutex
	latest *resolvedKeys
}

// resolvedKeys is the keys of one config, as they were at one time. It is immutable.
type resolvedKeys struct {
	config   *config.Snapshot
	at       time.Time
	byPolicy map[string]keyDigest
	// faults has, by policy, why its key cannot be used.
	faults map[string]string
	// unreadable says that some key is missing from byPolicy.
	unreadable bool
}

func resolveKeys(cfg *config.Snapshot) *resolvedKeys {
	keys := &resolvedKeys{config: cfg, at: time.Now(), byPolicy: map[string]keyDigest{}, faults: map[string]string{}}
	holders := map[keyDigest]string{}
	for _, policy := range cfg.PolicyNames() {
		value, err := cfg.Policy(policy).RoutingKey.Resolve()
		if err != nil {
			keys.faults[policy], keys.unreadable = err.Error(), true
		} else if value != "" {
			key := digestOf(value)
			if other := holders[key]; other != "" {
				keys.faults[policy] = "the policy " + other + " has the same one"
			}
			keys.byPolicy[policy], holders[key] = key, policy
		}
	}
	return keys
}

// of returns a config's keys, and logs each that has just become unusable.
func (r *routingKeys) of(cfg *config.Snapshot) *resolvedKeys {
	r.mu.Lock()
	defer r.mu.Unlock()
	if last := r.latest; last == nil || last.config != cfg || time.Since(last.at) > routingKeysTTL {
		r.latest = resolveKeys(cfg)
		for policy, fault := range r.latest.faults {
			if last == nil || last.faults[policy] != fault {
				r.log.Error("a policy's routing_key cannot be used", "policy", policy, "error", fault)
			}
		}
	}
	return r.latest
}

// unusable returns, by policy, why its key cannot be used on this replica.
func (r *routingKeys) unusable(cfg *config.Snapshot) map[string]string { return r.of(cfg).faults }

// problems describes the keys that cannot be used, for the deployment's status.
func (r *routingKeys) problems(cfg *config.Snapshot) (lines []string) {
	faults := r.unusable(cfg)
	for _, policy := range slices.Sorted(maps.Keys(faults)) {
		lines = append(lines, fmt.Sprintf("the routing_key of the policy %s cannot be used: %s", policy, faults[policy]))
	}
	return lines
}

// find compares given with every key, in constant time. It returns "" unless exactly one policy has it,
// with inDoubt if that may be the config's fault.
func (r *routingKeys) find(cfg *config.Snapshot, given keyDigest) (policy string, inDoubt bool) {
	keys := r.of(cfg)
	var matches []string
	for name, key := range keys.byPolicy {
		if key.equal(given) {
			matches = append(matches, name)
		}
	}
	if len(matches) == 1 {
		return matches[0], false
	}
	return "", len(matches) > 1 || keys.unreadable
}
