package journal

// upstreamStep is what one commit of the stage before says of that stage's input.
type upstreamStep struct {
	input   uint64 // the commit
	through uint64 // its cursor's entry: all before that is in this commit or an earlier one
	bytes   int64  // the size of the entries that it is the first to pass
}

// meetUpstream notes a commit of the stage before, which the stage is about to consume.
func (j *Journal) meetUpstream(input uint64, h head) {
	if j.Upstream.first == 0 {
		// The first commit ever met is a claim, or holds whole messages. Later ones point past its cut.
		j.Upstream.first, j.head.upstream = h.cuts.Input, h.cuts.Input
	}
	j.upstreamSteps = append(j.upstreamSteps, upstreamStep{input, h.cursor.Seq, h.passed})
}

// passUpstream makes upstream entries the stage's to cut and clean, once its cursor has passed every commit
// that can point into them. The stage does not read them, so it takes those of one commit to be of one size.
func (j *Journal) passUpstream() {
	n := 0
	for _, step := range j.upstreamSteps {
		if step.input >= j.head.cursor.Seq {
			break
		}
		for seq := j.head.upstream; seq < step.through; seq++ {
			j.Upstream.stored(seq, int(step.bytes/int64(step.through-j.head.upstream)))
		}
		j.head.upstream = max(j.head.upstream, step.through)
		n++
	}
	j.upstreamSteps = append(j.upstreamSteps[:0], j.upstreamSteps[n:]...)
}
