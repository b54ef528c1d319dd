package record_test

import (
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sluice/sluice/internal/record"
)

// item is one layout at two ages: the newer has the tags 1, 3 and 4 too.
type item struct {
	Name, Note, Later string
	Count             int
	Flag              bool
}

func (i *item) older(c record.Codec) {
	c.Text(&i.Name)
	c.OptionalText(2, &i.Note)
	c.End()
}

func (i *item) newer(c record.Codec) {
	c.Text(&i.Name)
	record.OptionalNumber(c, 1, &i.Count)
	c.OptionalText(2, &i.Note)
	c.OptionalBool(3, &i.Flag)
	c.OptionalText(4, &i.Later)
	c.End()
}

func TestRecordsOfAnyAgeReadEachOther(t *testing.T) {
	whole := []item{{Name: "a", Note: "n", Later: "l", Count: -70000, Flag: true}, {Name: "b"}, {Name: "c", Flag: true}}
	known := []item{{Name: "a", Note: "n"}, {Name: "b"}, {Name: "c"}}
	for name, c := range map[string]struct {
		write, read func(*item, record.Codec)
		want        []item
	}{
		"newer by newer": {(*item).newer, (*item).newer, whole},
		"newer by older": {(*item).newer, (*item).older, known},
		"older by newer": {(*item).older, (*item).newer, known},
	} {
		var e record.Encoder
		record.List(record.Writing(&e), &whole, c.write)
		var got []item
		d := record.NewDecoder(e.Encoded())
		record.List(record.Reading(d), &got, c.read)
		if diff := cmp.Diff(c.want, got); diff != "" || d.Err() != nil {
			t.Errorf("%s: %v\n%s", name, d.Err(), diff)
		}
	}
}

func TestAnOptionalFieldThatIsCutOrNestedIsCorrupt(t *testing.T) {
	for _, data := range [][]byte{{0xa1, 'a', 1}, {0xa1, 'a', 1, 0x91, 0x91, 0}, {0xa1, 'a', 9, 0xdb, 0xff, 0xff, 0xff, 0xff}, {0xa1, 'a'}} {
		d := record.NewDecoder(data)
		new(item).older(record.Reading(d))
		if !errors.Is(d.Err(), record.ErrCorrupt) {
			t.Errorf("% x: got %v", data, d.Err())
		}
	}
}
