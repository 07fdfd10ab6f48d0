package decode

import "fmt"

// A Scout looks through some of a file's records ahead of an inference, and on another core.
//
// What is known of a column only grows. So records from which a scout learns nothing add
// nothing to an inference that has seen all those from which it did, as long as that has
// not [Inference.Respelled] a name.
type Scout struct {
	seen    *Inference // nil once it cannot tell
	summary string
}

// Scouts returns n scouts for the current file. header is nil for JSON. One alone would
// save no time, and looks at nothing.
func (in *Inference) Scouts(n int, header []byte) []Scout {
	scouts := make([]Scout, n)
	for i := 0; i < n && n > 1; i++ {
		seen := &Inference{opts: in.opts, given: in.given, givenNames: in.givenNames, ordered: in.ordered, extend: in.extend}
		if header != nil {
			_, _ = seen.Header(header) // It is the one that in has taken.
		}
		scouts[i].seen = seen
	}
	return scouts
}

// Learns reports whether the inference needs to see the records that show adds.
func (s *Scout) Learns(show func(*Inference) error) bool {
	if s.seen == nil || show(s.seen) != nil || s.seen.respelled {
		s.seen = nil
		return true
	}
	before := s.summary
	s.summary = string(s.seen.root.summary(nil))
	return s.summary != before
}

// Respelled reports whether a name in the current file's JSON was like that of a column,
// but not the same. Which column such a name means depends on the records before it.
func (in *Inference) Respelled() bool { return in.respelled }

// summary appends a text that changes whenever something is learnt of the column.
func (g *guess) summary(dst []byte) []byte {
	commas := g.commas
	commas.values = min(commas.values, manyPairs)
	dst = fmt.Append(dst, g.saw, g.sawPoint, g.unclearPoint, g.commaDelimited, commas, g.widths, len(g.children), "(")
	for _, child := range g.children {
		dst = child.summary(dst)
	}
	if g.element != nil {
		dst = g.element.summary(dst)
	}
	return append(dst, ')')
}
