package transfer

import (
	"bytes"
	"errors"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/record"
)

var (
	knownParts = []Part{{Name: "first"}, {Name: "second"}}
	header     = Header{Format: record.FormatVersion, Shards: 4, Key: []byte("key"), ExportedAt: time.Date(2027, 1, 2, 3, 4, 5, 6, time.UTC)}
	summary    = Summary{Counts: map[string]int64{"note": 3}, Damage: []string{"a gap"}}
)

func note(text string) record.Record {
	return Encode(record.KindPrivate, func(c record.Codec) { c.Text(&text) })
}

type written struct {
	part    string
	content []byte
}

func fileOf(t testing.TB, h Header, writes ...written) []byte {
	var out bytes.Buffer
	w := fileWriter{out: &out}
	w.begin(h)
	for _, write := range writes {
		w.write(write.part, write.content)
	}
	if err := w.end(summary); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func sample(t testing.TB) []byte {
	return fileOf(t, header, written{"first", note("a")}, written{"second", note("b")}, written{"first", note("c")})
}

func open(t testing.TB, data []byte) (*File, error) {
	return Open(t.Context(), bytes.NewReader(data), int64(len(data)), knownParts)
}

// content joins a part's blocks.
func content(t testing.TB, f *File, part string) (all []byte) {
	for _, b := range f.blocks[part] {
		_, records, err := f.load(t.Context(), b)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, records...)
	}
	return all
}

func TestEachPartIsReadBackInOrder(t *testing.T) {
	var writes []written
	want := map[string][]byte{}
	for i, size := range []int{0, 10, blockTarget, 5, blockTarget - 20, 30, 2 << 20, 1} {
		part, rec := knownParts[i/3%2].Name, note(strings.Repeat(string(rune('a'+i)), size))
		writes, want[part] = append(writes, written{part, rec}), append(want[part], rec...)
	}
	f, err := open(t, fileOf(t, header, writes...))
	if err != nil || !reflect.DeepEqual(f.Header, header) || !reflect.DeepEqual(f.Summary, summary) {
		t.Fatalf("got %+v, with the error %v", f, err)
	}
	for part, records := range want {
		if !bytes.Equal(content(t, f, part), records) {
			t.Errorf("the part %s differs", part)
		}
	}
}

func TestEveryCutAndEveryFlippedBitIsRefused(t *testing.T) {
	whole := sample(t)
	for at := range whole {
		if _, err := open(t, whole[:at]); !errors.Is(err, errTruncated) {
			t.Errorf("cut at %d: %v", at, err)
		}
		for bit := range 8 {
			flipped := slices.Clone(whole)
			flipped[at] ^= 1 << bit
			if _, err := open(t, flipped); err == nil {
				t.Errorf("bit %d of byte %d was flipped unnoticed", bit, at)
			}
		}
	}
}

func TestRefusalsNameTheirCause(t *testing.T) {
	whole := sample(t)
	f, err := open(t, whole)
	if err != nil {
		t.Fatal(err)
	}
	from, to := f.blocks["second"][0].offset, f.blocks["first"][1].offset
	newer := header
	newer.Format++
	for _, c := range []struct {
		data   []byte
		saying string
	}{
		{slices.Concat(whole[:from], whole[to:]), "is damaged in the block at byte"},
		{slices.Concat(whole[:to], whole[from:]), "is damaged in the block at byte"},
		{slices.Concat(whole, whole), "after its end"},
		{[]byte("\x1f\x8b\x08\x00"), "unpack it first"},
		{fileOf(t, header, written{"third", note("a")}), `a part "third", which this Sluice does not know`},
		{fileOf(t, header, written{"first", note("a")[:5]}), "is damaged"},
		{fileOf(t, newer), "upgrade it"},
		{fileOf(t, Header{Format: 1, Shards: 4}), "header makes no sense"},
	} {
		if _, err := open(t, c.data); err == nil || !strings.Contains(err.Error(), c.saying) {
			t.Errorf("got %v, want an error that says %q", err, c.saying)
		}
	}
}

// FuzzOpen takes the bytes for a file, and then for a block with a good checksum.
func FuzzOpen(f *testing.F) {
	f.Add("first", sample(f))
	f.Add("second", []byte(note("a")))
	f.Add(endBlock, []byte(`{"counts": {}}`))
	f.Fuzz(func(t *testing.T, part string, data []byte) {
		for _, file := range [][]byte{data, fileOf(t, header, written{part[:min(len(part), 255)], data})} {
			opened, err := open(t, file)
			if err != nil {
				continue
			}
			for _, p := range knownParts {
				if !wholeRecords(content(t, opened, p.Name)) {
					t.Errorf("the part %s was accepted with a broken record", p.Name)
				}
			}
			if _, err := open(t, file[:len(file)-1]); err == nil {
				t.Error("the file is also accepted without its last byte")
			}
		}
	})
}

func TestRunsAreMergedByTime(t *testing.T) {
	part := Part{Name: "log", TimeOf: func(rec record.Record) (int64, bool) {
		at, err := strconv.ParseInt(record.NewDecoder(rec.Body()).Text(), 10, 64)
		return at, err == nil
	}}
	var writes []written
	for shard, run := range []string{"2 b 5 e 4", "", "1 a 3 c d 9"} {
		for text := range strings.FieldsSeq(run) {
			writes = append(writes, written{runName(part.Name, shard), note(text)})
		}
	}
	data := fileOf(t, header, writes...)
	f, err := Open(t.Context(), bytes.NewReader(data), int64(len(data)), []Part{part})
	if err != nil {
		t.Fatal(err)
	}
	r, got := reader{file: f, progress: func(_, _ int64) {}, read: map[int64]bool{}}, ""
	for rec := range r.records(t.Context(), part) {
		got += record.NewDecoder(rec.Body()).Text()
	}
	if got != "1a2b3cd5e49" || r.err != nil {
		t.Errorf("got %s, with the error %v", got, r.err)
	}
}
