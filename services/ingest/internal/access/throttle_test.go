package access

import (
	"testing"
	"time"

	"github.com/sluice/sluice/pkg/wire"
)

func TestOneTenantsCallsDoNotCrowdOutAnothers(t *testing.T) {
	var throttle Throttle
	acme, globex, now := &Caller{wire.Token{Tenant: "acme"}}, &Caller{wire.Token{Tenant: "globex"}}, time.Now()
	admitted := func(c *Caller, r Rule, at time.Time, stay bool) (n int) {
		for range 1000 {
			if leave, err := throttle.Enter(c, r, at); err == nil {
				if n++; !stay {
					leave()
				}
			}
		}
		return n
	}
	for i, step := range []struct{ got, want int }{
		{admitted(acme, ConfigureRoute, now, false), changeBurst},
		{admitted(acme, Read, now, false), 1000},
		{admitted(acme, OperateRoute, now.Add(time.Second), false), changesPerSecond},
		{admitted(acme, Read, now.Add(time.Second), true), maxInProgress},
		{admitted(globex, ConfigureRoute, now.Add(time.Hour), false), changeBurst},
		{admitted(acme, Read, now.Add(time.Hour), false), 0},
		{admitted(&Caller{}, ConfigureRoute, now, true), 1000},
	} {
		if step.got != step.want {
			t.Errorf("step %d: admitted %d, want %d", i, step.got, step.want)
		}
	}
}

func TestARuleThatWasNeverSetLetsNobodyIn(t *testing.T) {
	if (Rule{}).IsPublic() || (Rule{}).Check(&Caller{wire.Token{May: wire.Permissions()}}) == nil {
		t.Error("it lets the operator in")
	}
}
