package transfer

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/broker"
	"github.com/sluice/sluice/internal/record"
)

// The file is a line of text, and then blocks:
//
//	sluice export 1\n
//	+----------+----------+-------------+------+---------+
//	|   size   | checksum | name length | name | content |
//	| 4, big-e | 4, big-e |      1      |      |         |
//	+----------+----------+-------------+------+---------+
//
// The size counts what follows the checksum. The checksum is the CRC-32C of those bytes of this block and of all
// before it, so a block that is lost or moved shows too. The first block is the [Header] and the last the [Summary],
// in JSON. The others are named after a [Part], and hold whole records.
const (
	magic = "sluice export "
	// version is that of the file's framing and of the records that only the file has.
	version = 1

	headerBlock, endBlock = "header", "end"
	blockHead             = 8
	// A block is ended once it has blockTarget bytes. maxBlock leaves room for a last record of any size that is stored.
	blockTarget = 256 << 10
	maxBlock    = 16 << 20
)

var checksums = crc32.MakeTable(crc32.Castagnoli)

// Header is what a file says of the store that it came from.
type Header struct {
	// Format is the store format of the records that are copied from the logs.
	Format     uint64    `json:"format"`
	Shards     int       `json:"shards"`
	Key        []byte    `json:"key"`
	ExportedAt time.Time `json:"exported_at"`
}

// IsExport reports whether a file starts as an export of any version does.
func IsExport(r io.Reader) bool {
	start := make([]byte, len(magic))
	_, err := io.ReadFull(r, start)
	return err == nil && string(start) == magic
}

// fileWriter keeps its first error, and writes nothing after it.
type fileWriter struct {
	out   io.Writer
	name  string // of the open block; "" if there is none
	block []byte
	sum   uint32
	err   error
}

func (w *fileWriter) begin(h Header) {
	_, w.err = fmt.Fprintf(w.out, "%s%d\n", magic, version)
	text, _ := json.Marshal(h) // it has only numbers, bytes and the present time
	w.write(headerBlock, text)
}

func (w *fileWriter) write(name string, content []byte) {
	if name != w.name || len(w.block) >= blockTarget {
		w.flush()
		w.name, w.block = name, append(append(append(w.block[:0], make([]byte, blockHead)...), byte(len(name))), name...)
	}
	w.block = append(w.block, content...)
}

func (w *fileWriter) flush() {
	if w.name == "" || w.err != nil {
		return
	}
	body := w.block[blockHead:]
	if len(body) > maxBlock {
		w.err = fmt.Errorf("the %s has a record of over %d bytes", w.name, maxBlock-blockTarget)
		return
	}
	w.sum = crc32.Update(w.sum, checksums, body)
	binary.BigEndian.PutUint32(w.block, uint32(len(body)))
	binary.BigEndian.PutUint32(w.block[4:], w.sum)
	_, w.err = w.out.Write(w.block)
}

func (w *fileWriter) end(s Summary) error {
	text, _ := json.Marshal(s) // it has only numbers and text
	w.write(endBlock, text)
	w.flush()
	return w.err
}

// File is an export that has been found whole.
type File struct {
	Header  Header
	Summary Summary

	in     io.ReaderAt
	size   int64
	blocks map[string][]block // by name
}

// Size is the file's, in bytes.
func (f *File) Size() int64 { return f.size }

// block is where one lies in the file.
type block struct {
	offset    int64
	size      int
	sumBefore uint32
}

var errTruncated = errors.New("the file is cut short: copy it again, or export again")

// Open reads a file through, to check that it is whole and has only these parts.
func Open(ctx context.Context, in io.ReaderAt, size int64, parts []Part) (*File, error) {
	f := &File{in: in, size: size, blocks: map[string][]block{}}
	var known []string
	for _, part := range parts {
		known = append(known, part.blockNames()...)
	}
	start, err := readVersion(io.NewSectionReader(in, 0, size))
	if err != nil {
		return nil, err
	}
	for b := (block{offset: start}); ; {
		var head [blockHead]byte
		if err := f.readAt(head[:], b.offset); err != nil {
			return nil, err
		}
		b.size = int(min(binary.BigEndian.Uint32(head[:]), maxBlock+1))
		name, content, err := f.load(ctx, b)
		if err != nil {
			return nil, err
		}
		next := block{offset: b.offset + blockHead + int64(b.size), sumBefore: binary.BigEndian.Uint32(head[4:])}
		switch {
		case b.offset == start:
			err = f.readHeader(name, content)
		case name == endBlock && next.offset < size:
			err = fmt.Errorf("the file goes on for %d bytes after its end", size-next.offset)
		case name == endBlock:
			return f, json.Unmarshal(content, &f.Summary)
		case !slices.Contains(known, name):
			err = fmt.Errorf("the file has a part %q, which this Sluice does not know: upgrade it", name)
		case !wholeRecords(content):
			err = b.damaged()
		default:
			f.blocks[name] = append(f.blocks[name], b)
		}
		if err != nil {
			return nil, err
		}
		b = next
	}
}

// readVersion checks the first line, and returns its length.
func readVersion(r io.Reader) (int64, error) {
	line, err := bufio.NewReader(io.LimitReader(r, 64)).ReadString('\n')
	number, isExport := strings.CutPrefix(line, magic)
	switch n, _ := strconv.Atoi(strings.TrimSuffix(number, "\n")); {
	case err != nil && !errors.Is(err, io.EOF):
		return 0, err
	case err != nil && (isExport || strings.HasPrefix(magic, line)):
		return 0, errTruncated
	case !isExport || n < 1:
		return 0, errors.New("this is not a file that `sluice export` wrote; if it is compressed, unpack it first")
	case n > version:
		return 0, fmt.Errorf("the file has version %d, but this Sluice reads up to %d: upgrade it", n, version)
	}
	return int64(len(line)), nil
}

func (f *File) readHeader(name string, content []byte) error {
	h := &f.Header
	if name != headerBlock || json.Unmarshal(content, h) != nil || len(h.Key) == 0 || h.Shards < 1 || h.Shards > broker.MaxShards {
		return errors.New("the file's header makes no sense")
	}
	if h.Format > record.FormatVersion {
		return &record.VersionError{Version: h.Format}
	}
	return nil
}

func wholeRecords(records record.Records) bool {
	end := 0
	for offset, rec := range records.From(0) {
		end = offset + len(rec)
	}
	return end == len(records)
}

func (b block) damaged() error {
	return fmt.Errorf("the file is damaged in the block at byte %d: copy it again, or export again", b.offset)
}

func (f *File) readAt(into []byte, offset int64) error {
	switch n, err := f.in.ReadAt(into, offset); {
	case n == len(into):
		return nil
	case errors.Is(err, io.EOF):
		return errTruncated
	default:
		return err
	}
}

// load returns a block's name and content, in storage of their own.
func (f *File) load(ctx context.Context, b block) (name string, content []byte, err error) {
	if b.size < 1 || b.size > maxBlock {
		return "", nil, b.damaged()
	}
	data := make([]byte, blockHead+b.size)
	if err := cmp.Or(ctx.Err(), f.readAt(data, b.offset)); err != nil {
		return "", nil, err
	}
	body := data[blockHead:]
	end := 1 + int(body[0])
	if crc32.Update(b.sumBefore, checksums, body) != binary.BigEndian.Uint32(data[4:]) || end > len(body) {
		return "", nil, b.damaged()
	}
	return string(body[1:end]), body[end:], nil
}
