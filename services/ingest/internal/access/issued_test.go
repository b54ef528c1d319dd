package access

import (
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/service/servicetest"
	"github.com/sluice/sluice/pkg/wire"
)

// FuzzIssuedTokens holds that an issued token identifies its holder, and that no edit of it identifies anyone.
func FuzzIssuedTokens(f *testing.F) {
	env, _ := servicetest.Env(f, 1)
	tokens := NewTokens(Options{Token: "the operator's", Key: env.Broker.Key, Config: env.Config, Clock: env.Clock, Log: env.Log})
	operator := &Caller{wire.Token{May: wire.Permissions()}}
	issued, want, err := tokens.Issue(f.Context(), operator, "acme", wire.TokenRequest{Topics: []string{"invoice.>"}, ExpiresIn: "30d"})
	if err != nil {
		f.Fatal(err)
	}
	f.Add(uint16(0), uint8(0), "")
	f.Add(uint16(9), uint8(1), "A")
	f.Add(uint16(len(issued)), uint8(0), "=")
	f.Add(uint16(strings.Index(issued, ".")), uint8(255), ".")
	f.Fuzz(func(t *testing.T, at uint16, drop uint8, insert string) {
		start := min(int(at), len(issued))
		edited := string(slices.Replace([]byte(issued), start, min(start+int(drop), len(issued)), []byte(insert)...))
		caller, err := tokens.Identify(&http.Request{Header: http.Header{"Authorization": {"Bearer " + edited}}})
		if same := strings.TrimSpace(edited) == issued; same != (err == nil) || same && !reflect.DeepEqual(caller.Token, want) {
			t.Errorf("%q is %+v, %v", edited, caller, err)
		}
	})
}
