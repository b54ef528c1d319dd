package journal_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/journal/journaltest"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
)

// slowLog takes a millisecond for each append, and loses them while it is down.
type slowLog struct {
	journaltest.Log
	downUntil time.Time
}

func (l *slowLog) Append(ctx context.Context, data []byte, after uint64) (uint64, error) {
	if time.Sleep(time.Millisecond); time.Now().Before(l.downUntil) {
		return 0, errors.New("no answer")
	}
	return l.Log.Append(ctx, data, after)
}

func runAppender(t *testing.T, log journal.Log) (appendNames func(...string) <-chan error, stop func()) {
	a := journal.NewAppender(log)
	ctx, stop := context.WithCancel(t.Context())
	go a.Run(ctx)
	return func(list ...string) <-chan error {
		done := make(chan error, 1)
		a.Append(names(list...), func(_ uint64, err error) { done <- err })
		return done
	}, stop
}

func TestWhatArrivesDuringAPublishFormsTheNextPack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := &slowLog{}
		add, _ := runAppender(t, log)
		add("first")
		synctest.Wait()
		for range 100 {
			add("small")
		}
		large := strings.Repeat("x", record.MaxRecords/2)
		if err := <-add(large, large, large); err != nil {
			t.Fatal(err)
		}
		next := uint64(1)
		for i, want := range []int{1, 101, 1, 1} {
			p, err := record.DecodePack(log.History()[i])
			if err != nil || p.Records.Count() != want || p.Number != next {
				t.Fatalf("pack %d has %d records from number %d (%v), want %d from %d", i, p.Records.Count(), p.Number, err, want, next)
			}
			next += uint64(want)
		}
	})
}

func TestAnAppendRidesOutAnElectionButNotAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for down, wantErr := range map[time.Duration]bool{9 * time.Second: false, 20 * time.Second: true} {
			add, stop := runAppender(t, &slowLog{downUntil: time.Now().Add(down)})
			if err := <-add("a"); (err != nil) != wantErr {
				t.Errorf("down for %v: got %v", down, err)
			}
			if err := <-add("b"); err != nil {
				t.Errorf("afterwards: %v", err)
			}
			stop()
			synctest.Wait()
			if err := <-add("c"); !errors.Is(err, journal.ErrClosed) {
				t.Errorf("once stopped: %v", err)
			}
		}
	})
}

func TestAnAppenderRefusesWhatItCannotHold(t *testing.T) {
	a, large := journal.NewAppender(&journaltest.Log{}), names(strings.Repeat("x", wire.MaxPayload))
	refused := 0
	for range 200 {
		a.Append(large, func(_ uint64, err error) {
			if errors.Is(err, journal.ErrBusy) {
				refused++
			}
		})
	}
	if refused != 200-127 {
		t.Errorf("%d of 200 were refused", refused)
	}
}
