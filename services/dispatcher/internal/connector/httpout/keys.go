package httpout

import (
	"fmt"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/credentials"
)

// signingKeys are a connector's current keys, and then the old ones, each of which has an end.
type signingKeys struct {
	keys [][]byte
	ends []time.Time
}

// signingSecrets returns the current secrets, and then the old ones.
func signingSecrets(h *config.HTTP) []config.Secret {
	secrets := slices.Clone(h.Secret)
	for _, old := range h.OldSecrets {
		secrets = append(secrets, old.Secret)
	}
	return secrets
}

func newSigningKeys(h *config.HTTP, values credentials.Values) (k signingKeys, err error) {
	for _, secret := range signingSecrets(h) {
		key, err := config.SigningKey(values[secret])
		if err != nil {
			return k, fmt.Errorf("secret: %w", err)
		}
		k.keys = append(k.keys, key)
	}
	for _, old := range h.OldSecrets {
		k.ends = append(k.ends, old.End())
	}
	return k, nil
}

// at returns the keys that are in use at that time.
func (k signingKeys) at(now time.Time) [][]byte {
	current := len(k.keys) - len(k.ends)
	keys := k.keys[:current:current]
	for i, end := range k.ends {
		if now.Before(end) {
			keys = append(keys, k.keys[current+i])
		}
	}
	return keys
}
