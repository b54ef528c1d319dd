package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"
)

// Operator signs the accounts of a NATS that admits clients by credentials files.
type Operator struct {
	// System is the path of the system account's credentials.
	System string

	t                 testing.TB
	key               nkeys.KeyPair
	id                string
	systemID, preload string
}

// NewOperator returns one that has only a system account.
func NewOperator(t testing.TB) *Operator {
	o := &Operator{t: t}
	o.key, o.id = o.newKey(nkeys.CreateOperator)
	o.systemID, o.System = o.account(jwt.OperatorLimits{})
	return o
}

// Account adds one with the JetStream limits, flat or tiered, of those given. It returns the path of its credentials.
func (o *Operator) Account(limits jwt.OperatorLimits) string {
	_, credentials := o.account(limits)
	return credentials
}

// Config is the text for the top of a server's config.
func (o *Operator) Config() string {
	return fmt.Sprintf("operator: %q\nsystem_account: %s\nresolver: MEMORY\nresolver_preload {\n%s}",
		o.write([]byte(o.sign(jwt.NewOperatorClaims(o.id), o.key))), o.systemID, o.preload)
}

func (o *Operator) account(limits jwt.OperatorLimits) (id, credentials string) {
	account, id := o.newKey(nkeys.CreateAccount)
	claims := jwt.NewAccountClaims(id)
	claims.Limits.JetStreamLimits, claims.Limits.JetStreamTieredLimits = limits.JetStreamLimits, limits.JetStreamTieredLimits
	o.preload += fmt.Sprintf("%s: %q\n", id, o.sign(claims, o.key))
	user, userID := o.newKey(nkeys.CreateUser)
	seed, err := user.Seed()
	Must(o.t, err)
	file, err := jwt.FormatUserConfig(o.sign(jwt.NewUserClaims(userID), account), seed)
	Must(o.t, err)
	return id, o.write(file)
}

func (o *Operator) newKey(create func() (nkeys.KeyPair, error)) (nkeys.KeyPair, string) {
	pair, err := create()
	Must(o.t, err)
	public, err := pair.PublicKey()
	Must(o.t, err)
	return pair, public
}

func (o *Operator) sign(claims jwt.Claims, by nkeys.KeyPair) string {
	token, err := claims.Encode(by)
	Must(o.t, err)
	return token
}

func (o *Operator) write(data []byte) string {
	path := filepath.Join(o.t.TempDir(), "signed")
	Must(o.t, os.WriteFile(path, data, 0o600))
	return path
}
