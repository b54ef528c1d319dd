package records

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"slices"
	"strconv"
)

// Limits on a batch, well under the API's, so that other senders are not kept waiting. A batch
// goes over maxBatchBytes by at most one item.
const (
	maxBatchBytes = 1 << 20
	maxBatchItems = 5000
)

// Spool holds a whole file's messages or commands, checked and ready to send, in a temporary file.
// What is sent is thus what was checked, even if the input is a pipe or changes meanwhile.
type Spool struct {
	// Count is how many it holds.
	Count int

	file *tempFile
	out  *bufio.Writer
	// idPrefix, if set, gives each item an id: this and its number.
	idPrefix string
}

// Batch is consecutive items, as JSON lines.
type Batch struct {
	Body []byte
	// Lines has, for each item, its line in the input.
	Lines []int
}

// Halves divides a batch of two items or more.
func (b *Batch) Halves() (first, second *Batch) {
	half, end := len(b.Lines)/2, 0
	for range half {
		end += bytes.IndexByte(b.Body[end:], '\n') + 1
	}
	return &Batch{b.Body[:end], b.Lines[:half]}, &Batch{b.Body[end:], b.Lines[half:]}
}

func newSpool() (*Spool, error) {
	file, err := newTempFile()
	if err != nil {
		return nil, err
	}
	return &Spool{file: file, out: bufio.NewWriterSize(file, 64<<10)}, nil
}

// add appends a JSON object. A failure to write shows at the flush.
func (s *Spool) add(line int, object []byte) {
	head := binary.AppendUvarint(s.out.AvailableBuffer(), uint64(line))
	_, _ = s.out.Write(binary.AppendUvarint(head, uint64(len(object))))
	_, _ = s.out.Write(object)
	s.Count++
}

// finish returns the spool ready to read or, if filling it failed, closes it.
func (s *Spool) finish(err error) (*Spool, error) {
	if err == nil {
		err = tempFileError(s.out.Flush())
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Batches yields all that the spool holds, in order. Each batch is valid until the next.
func (s *Spool) Batches() iter.Seq2[*Batch, error] {
	return func(yield func(*Batch, error) bool) {
		in := bufio.NewReaderSize(io.NewSectionReader(s.file, 0, 1<<62), 64<<10)
		var b Batch
		for n := 1; n <= s.Count; n++ {
			if err := s.readItem(in, n, &b); err != nil {
				yield(nil, tempFileError(err))
				return
			}
			if n == s.Count || len(b.Lines) == maxBatchItems || len(b.Body) >= maxBatchBytes {
				if !yield(&b, nil) {
					return
				}
				b = Batch{Body: make([]byte, 0, cap(b.Body)), Lines: b.Lines[:0]} // net/http may still be reading the last body
			}
		}
	}
}

func (s *Spool) readItem(in *bufio.Reader, n int, b *Batch) error {
	line, err := binary.ReadUvarint(in)
	if err != nil {
		return err
	}
	size, err := binary.ReadUvarint(in)
	if err != nil {
		return err
	}
	if s.idPrefix != "" {
		b.Body = append(strconv.AppendInt(append(append(b.Body, `{"id":"`...), s.idPrefix...), int64(n), 10), '"')
	}
	start := len(b.Body)
	b.Body = slices.Grow(b.Body, int(size)+1)[:start+int(size)]
	if _, err := io.ReadFull(in, b.Body[start:]); err != nil {
		return err
	}
	if s.idPrefix != "" {
		b.Body[start] = ',' // in place of the object's own brace
	}
	b.Body, b.Lines = append(b.Body, '\n'), append(b.Lines, int(line))
	return nil
}

// Close deletes the temporary file.
func (s *Spool) Close() error { return s.file.Close() }

// tempFile is a temporary file. Where the system allows, it has no name, so not even a kill leaves it behind.
type tempFile struct {
	*os.File
	named bool
}

func newTempFile() (*tempFile, error) {
	f, err := os.CreateTemp("", "sluice-*")
	if err != nil {
		return nil, tempFileError(err)
	}
	return &tempFile{f, os.Remove(f.Name()) != nil}, nil
}

func (s *tempFile) Close() error {
	err := s.File.Close()
	if s.named {
		err = errors.Join(err, os.Remove(s.Name()))
	}
	return err
}

func tempFileError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w; the checked records wait in a temporary file, so set TMPDIR to a folder with room for them", err)
}
