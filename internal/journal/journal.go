package journal

import (
	"bytes"

	"github.com/sluice/sluice/internal/record"
)

// Journal gathers a stage's records into commits. It does no I/O.
type Journal struct {
	// Input, Own and Upstream count what the stage still needs of each log. What the cursor has passed is cut
	// unless it is held. An upstream entry is passed with the last input entry that can point into it.
	Input, Own, Upstream Space

	owner         string
	stateless     bool
	head          head           // as of the open commit
	open          record.Encoder // the open commit's records
	moved         bool           // the cursor or state differs from the last sealed commit's
	sealed        []Commit       // oldest first; the first may be in flight
	spare         [][]byte       // the storage of commits that are on disk
	sealedCursor  uint64         // the entry at the last sealed commit's cursor
	urgentCommit  uint64         // a commit that must not be put off
	committed     uint64
	inherited     bool
	backlogEnd    uint64 // the input's last entry at recovery
	caughtUp      bool
	markers       markers
	upstreamSteps []upstreamStep // of the input that has been read, and that the cursor has not passed
	scratch       record.Encoder
}

// Commit is a sealed pack on its way to the journal's log.
type Commit struct {
	Seq  uint64
	Data []byte
	Cuts Cuts

	large       bool
	recordBytes int // at the end of Data
}

// Space returns the account of one log.
func (j *Journal) Space(side Side) *Space {
	return [...]*Space{Input: &j.Input, Own: &j.Own, Upstream: &j.Upstream}[side]
}

// Write starts a step, and returns the encoder for its records. All that is written and advanced until the
// next Write or Seal lands in one commit, [Journal.Seq]. size must bound the step if it can exceed
// 64 KiB, and is at most [record.MaxRecords].
func (j *Journal) Write(size int) *record.Encoder {
	if n := j.open.Len(); n >= record.PackTarget || n > 0 && n+size > record.MaxRecords {
		j.Seal()
	}
	return &j.open
}

// Seq is the sequence at which the open commit will be stored.
func (j *Journal) Seq() uint64 { return j.committed + uint64(len(j.sealed)) + 1 }

// Committed is the sequence of the last commit known to be on disk.
func (j *Journal) Committed() uint64 { return j.committed }

// Written is the commit that holds the last thing written or advanced. All is on disk once Committed reaches it.
func (j *Journal) Written() uint64 {
	if j.dirty() {
		return j.Seq()
	}
	return j.Seq() - 1
}

// Cursor is where reading would resume if the open commit were the last.
func (j *Journal) Cursor() Cursor { return j.head.cursor }

// Advance moves the cursor, as part of the current step.
func (j *Journal) Advance(c Cursor) {
	j.moved = j.moved || c.Seq != j.head.cursor.Seq || c.Offset != j.head.cursor.Offset
	j.head.cursor = c
	j.passUpstream()
}

// State is what SetState was last given, by this owner or an earlier one.
func (j *Journal) State() []byte { return j.head.state }

// SetState sets a few bytes that this commit and each later one carry. It copies them.
func (j *Journal) SetState(state []byte) {
	if !bytes.Equal(state, j.head.state) {
		j.head.state, j.moved = append(j.head.state[:0], state...), true
	}
}

// Inherited reports whether the journal has had an earlier owner.
func (j *Journal) Inherited() bool { return j.inherited }

// CaughtUp reports whether the input that was waiting at recovery has been read. Unlike a marker this
// needs no other service to be up, and is no guarantee.
func (j *Journal) CaughtUp() bool { return j.caughtUp }

// maxSealed is how many commits may wait before the stage is held back.
const maxSealed = 2

// Backlogged reports whether commits are queueing. No input is read meanwhile, and a stage should put
// off work that writes a lot.
func (j *Journal) Backlogged() bool { return len(j.sealed) > maxSealed }

// HasRoom reports whether work that can wait should write now: no commit is queueing, and the open one is under half full.
// Such work then advances once for each commit and its delay, and leaves the disk and the processor to others in between.
// If there is no room, there may be after the next commit.
func (j *Journal) HasRoom() bool { return len(j.sealed) <= 1 && j.open.Len() < record.PackTarget/2 }

// CommitNow says that work is held up until what has been written is committed. See [Shard.DelayCommits].
func (j *Journal) CommitNow() { j.urgentCommit = j.Written() }

func (j *Journal) urgent() bool { return len(j.sealed) > 0 || j.urgentCommit > j.committed }

func (j *Journal) dirty() bool { return j.moved || j.open.Len() > 0 }

// Seal closes the open commit, if anything is in it.
func (j *Journal) Seal() {
	if !j.dirty() {
		return
	}
	seq := j.Seq()
	if j.stateless {
		j.head.passed = j.Input.bytes(j.sealedCursor, j.head.cursor.Seq)
		j.sealedCursor = j.head.cursor.Seq
	}
	j.head.cuts.Upstream = j.Upstream.trim(j.head.upstream)
	// The last entry read stays, as it may be the last commit of the stage before.
	j.head.cuts.Input = j.Input.trim(j.head.cursor.Seq - 1)
	if !j.stateless {
		j.head.cuts.Journal = j.Own.trim(seq)
	}
	data := j.pack()
	if !j.stateless {
		j.Own.stored(seq, len(data))
	}
	j.sealed = append(j.sealed, Commit{Seq: seq, Data: data, Cuts: j.cuts(), large: j.large(), recordBytes: j.open.Len()})
	j.open.Reset(j.open.Encoded())
	j.moved = false
}

// cuts is what may be cut once the head is on disk. A stateless stage leaves both of its logs to the next.
func (j *Journal) cuts() Cuts {
	if j.stateless {
		return Cuts{}
	}
	return j.head.cuts
}

func (j *Journal) large() bool {
	return j.open.Len() >= largeCommitBytes || record.Records(j.open.Encoded()).Count() >= largeCommitRecords
}

func (j *Journal) pack() []byte {
	var e record.Encoder
	if n := len(j.spare); n > 0 {
		e.Reset(j.spare[n-1])
		j.spare = j.spare[:n-1]
	}
	record.Pack{Writer: j.owner, Head: j.head.encode(&j.scratch), Records: j.open.Encoded()}.EncodeTo(&e)
	return e.Encoded()
}
