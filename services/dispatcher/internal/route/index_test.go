package route

import (
	"fmt"
	"reflect"
	"testing"
	"unsafe"

	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/services/dispatcher/internal/slab"
)

func stateOf(serial uint64, tag string) *event.Message {
	return &event.Message{Key: event.Key{byte(serial)}, Serial: serial, Options: event.Options{Tag: tag}}
}

// rest returns the serials that a walk has yet to come to.
func rest(x *index, w *walk) (serials []uint64) {
	for w.next != 0 {
		serials = append(serials, x.at(x.step(w)).Serial)
	}
	return serials
}

func TestAMessageComesOutOfTheIndexAsItWentIn(t *testing.T) {
	var x index
	want := event.Message{
		Key: event.Key{1}, Serial: 2, Accepted: 3, Body: record.Location{Seq: 4, Offset: 5, Size: 6}, Side: 2, Priority: 1, Bundle: 7,
		Options:  event.Options{Tag: "t", Cost: 8, SendAt: 9, ExpiresAt: 10},
		Progress: event.Progress{Joined: true, Attempts: 11, RetryAt: 12, FailedBy: "a,b", Cancelling: true, Failure: &event.Failure{Status: 500}},
	}
	id := x.add(1, &want)
	if got := x.state(id); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
	x.remove(id)
	if x.details.extras.Len()+x.details.progresses.Len()+x.details.texts.Len() != 0 {
		t.Errorf("it has left %+v", x.details)
	}
	if size := unsafe.Sizeof(message{}); size > 96 {
		t.Errorf("an entry takes %d bytes", size)
	}
}

func TestAWalkSurvivesWhatHappensAroundIt(t *testing.T) {
	var x index
	for serial, tag := range []string{"t", "", "t", "t", "t"} {
		x.add(1, stateOf(uint64(serial+1), tag))
	}
	all, tagged := x.startWalk(""), x.startWalk("t")
	x.remove(x.find(event.Key{1}))
	replayed := stateOf(3, "t")
	replayed.Serial = 9
	x.update(x.find(replayed.Key), replayed)
	if got := fmt.Sprint(rest(&x, all), rest(&x, tagged)); got != "[2 4 5 9] [4 5 9]" {
		t.Error(got)
	}
}

func TestRecoveryPutsMessagesBundlesAndDeadLettersInOrder(t *testing.T) {
	var x index
	for _, serial := range []uint64{6, 3, 5, 1, 4, 2} {
		state := stateOf(serial, "t")
		if serial%2 == 0 {
			state.DiedAt = 1
		} else {
			state.Bundle = 7
		}
		x.add(1, state)
	}
	x.sort()
	var bundled, dead []uint64
	for _, id := range x.travelsWith(x.find(event.Key{5})) {
		bundled = append(bundled, x.at(id).Serial)
	}
	x.deadAfter(2, func(id slab.ID) bool { dead = append(dead, x.at(id).Serial); return true })
	if got := fmt.Sprint(rest(&x, x.startWalk("t")), bundled, dead, x.waiting()); got != "[1 2 3 4 5 6] [1 3 5] [4 6] 3" {
		t.Error(got)
	}
}
