package deadletter

import (
	"time"

	"github.com/medallion/medallion/internal/rows/spool"
	"github.com/medallion/medallion/internal/run/part"
)

// A register is what a queue knows of the letters in its sink and its outbox. Letters
// that the same commits have touched differ only in their id and time, which can spill.
type register struct {
	attempt *part.Attempt

	// byID has the index of each letter's kind, and its RejectedAt. It has aliases too.
	byID    spool.Map
	kinds   []known
	indexOf map[kindKey]int64

	// occurrences counts the rows of this attempt that would have had each id.
	occurrences spool.Map
}

// known is a letter as the register has it.
type known struct {
	standing
	id      string // empty in a kind, unless its letter is known under another id too
	old     bool   // whether it has no history, as in release 1
	revised bool   // whether this attempt has made or revised it

	// brief has the [briefColumns]. It has no id, and in a kind no time.
	brief entry
}

type kindKey struct {
	history            string
	attempts, revision int32
	replayedAt         int64
	waits              bool
}

// madeNow is the index of the kind of the letters that the attempt has made.
const madeNow = 0

func newRegister(a *part.Attempt) *register {
	return &register{attempt: a, kinds: []known{madeNow: {revised: true}}, indexOf: map[kindKey]int64{}}
}

func (r *register) close() {
	r.byID.Close()
	r.occurrences.Close()
}

// load adds a stored letter, unless a later revision of it is there.
func (r *register) load(e *entry) error {
	kind := r.kindOf(e)
	latest := func(old spool.Value, has bool) spool.Value {
		if has && r.kinds[old[0]].brief.Revision >= e.Revision {
			return old
		}
		return spool.Value{kind, e.RejectedAt.UnixMicro()}
	}
	err := r.byID.Update(e.ID, latest)
	if err == nil && e.History != nil && e.History.Alias != "" {
		err = r.byID.Update(e.History.Alias, latest)
	}
	return err
}

func (r *register) kindOf(e *entry) int64 {
	key := kindKey{attempts: e.Attempts, revision: e.Revision, waits: e.ReplayedAt == nil}
	if e.History != nil {
		key.history = *toJSON(e.History)
	}
	if e.ReplayedAt != nil {
		key.replayedAt = e.ReplayedAt.UnixMicro()
	}
	h := e.history()
	if index, has := r.indexOf[key]; has && h.Alias == "" {
		return index
	}
	k := known{standing: e.standing(r.attempt), old: h.rejectedIn("")}
	letter := Letter{Attempts: e.Attempts, ReplayedAt: e.ReplayedAt, Revision: e.Revision}
	k.brief = entry{History: e.History, Letter: letter}
	if h.Alias != "" {
		k.id = e.ID
	}
	r.indexOf[key] = int64(len(r.kinds))
	r.kinds = append(r.kinds, k)
	return r.indexOf[key]
}

// isRevised is set in the index of a letter's kind once the attempt has revised it.
const isRevised = 1 << 62

// find returns the letter with an id or an alias, if there is one.
func (r *register) find(id string) (known, bool, error) {
	value, has, err := r.byID.Get(id)
	if !has {
		return known{}, false, err
	}
	k := r.kinds[value[0]&^isRevised]
	k.revised = k.revised || value[0]&isRevised != 0
	k.brief.RejectedAt = time.UnixMicro(value[1]).UTC()
	if k.id == "" {
		k.id = id
	}
	return k, true, nil
}

// add notes a letter that the attempt has made.
func (r *register) add(id string) error { return r.byID.Set(id, spool.Value{madeNow}) }

// revise notes that the attempt has revised a letter, whose record would be given id.
func (r *register) revise(k known, id string) error {
	err := r.byID.Update(k.id, func(old spool.Value, _ bool) spool.Value {
		old[0] |= isRevised
		return old
	})
	if err != nil || id == k.id {
		return err
	}
	k.revised = true
	r.kinds = append(r.kinds, k)
	return r.byID.Set(id, spool.Value{int64(len(r.kinds) - 1), k.brief.RejectedAt.UnixMicro()})
}

// count returns how many rows of this attempt would have had an id, this one included.
func (r *register) count(id string) (n int64, err error) {
	err = r.occurrences.Update(id, func(old spool.Value, _ bool) spool.Value {
		n = old[0] + 1
		return spool.Value{n}
	})
	return n, err
}
