package audit

import (
	"strconv"
	"testing"

	"github.com/sluice/sluice/internal/service/servicetest"
	"github.com/sluice/sluice/pkg/wire"
)

func TestTheOldestEntriesMakeRoom(t *testing.T) {
	const limit, added = 8 << 10, 200
	env, _ := servicetest.Env(t, 1)
	log := New(env.Broker.Audit, limit)
	for i := range added {
		if err := log.Add(t.Context(), wire.AuditEntry{Detail: strconv.Itoa(i)}); err != nil {
			t.Fatal(err)
		}
	}
	if x, err := env.Broker.Audit.Extent(t.Context()); err != nil || x.Bytes > limit || x.Bytes < limit*3/4 {
		t.Errorf("it holds %d bytes of %d: %v", x.Bytes, limit, err)
	}
	found, next, err := log.Search(t.Context(), 0, added, func(*wire.AuditEntry) bool { return true })
	if err != nil || next != 0 || len(found) == 0 {
		t.Fatalf("got %d entries, next %d: %v", len(found), next, err)
	}
	for i, e := range found {
		if e.Detail != strconv.Itoa(added-1-i) {
			t.Fatalf("entry %d is %s", i, e.Detail)
		}
	}
}
