package flow

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/medallion/medallion/internal/runlog"
)

// check finds the faults that need no table. It returns the declarations that have none and
// whose inputs have none, each after its inputs.
func check(cfg Config) (ordered []Table, err error) {
	var faults []error
	if len(cfg.Tables) == 0 {
		faults = append(faults, errors.New("flow: Tables is required"))
	}
	if cfg.KeepRuns < 0 {
		faults = append(faults, errors.New("flow: KeepRuns is negative"))
	}
	declared := map[string]Table{}
	var sound []Table
	for i, t := range cfg.Tables {
		_, repeated := declared[t.name]
		switch {
		case t.wire == nil:
			faults = append(faults, fmt.Errorf("flow: Tables[%d] is empty", i))
		case repeated:
			faults = append(faults, t.fault(errors.New("it is declared twice")))
		default:
			declared[t.name] = t
			sound = append(sound, t)
		}
	}
	sound = slices.DeleteFunc(sound, func(t Table) bool {
		own := t.faults(declared)
		for _, err := range own {
			faults = append(faults, t.fault(err))
		}
		return len(own) > 0
	})
	return inOrder(sound), errors.Join(faults...)
}

func (t Table) faults(declared map[string]Table) (faults []error) {
	if t.err != nil {
		faults = append(faults, t.err)
	}
	if strings.HasPrefix(t.name, runlog.Namespace+".") && t.how != byOthers {
		faults = append(faults, fmt.Errorf("the namespace %q is for the flow's own tables", runlog.Namespace))
	}
	for _, input := range t.inputs {
		if _, known := declared[input]; !known {
			faults = append(faults, fmt.Errorf("its input %q is not declared; use Existing if others write that", input))
		}
	}
	if feeders(declared, t.inputs...)[t.name] {
		faults = append(faults, errors.New("it is made from itself, through its inputs"))
	}
	if letters, ok := declared[t.lettersName()]; ok && letters.how != byOthers && t.how.isStage() {
		faults = append(faults, fmt.Errorf("its dead letters would go to the declared table %q", letters.name))
	}
	return append(faults, t.idleOptions()...)
}

// idleOptions has an error for each option that is set, and would have no effect.
func (t Table) idleOptions() (faults []error) {
	hasLetters := t.how.isStage() && !t.opts.NoDeadLetters
	applies := map[string]bool{
		"Checkpoint":     t.how.isStage() || t.how == byRecompute,
		"Files":          t.how == byFiles,
		"Read":           t.how.readsTable(),
		"DeadLetters":    hasLetters,
		"NoDeadLetters":  t.how.isStage(),
		"MaxDeadLetters": hasLetters,
		"Replay":         t.how.isStage(),
		"Maintenance":    !t.opts.NoMaintenance,
		"Version":        t.how == byDerive || t.how == byRollup,
		"Stage":          t.how.isStage(),
		"Derive":         t.how == byDerive,
		"Rollup":         t.how == byRollup,
		"Recompute":      t.how == byRecompute,
	}
	for field, value := range reflect.ValueOf(t.opts).Fields() {
		ok, limited := applies[field.Name]
		if !value.IsZero() && (limited && !ok || t.how == byOthers) {
			faults = append(faults, fmt.Errorf("Options.%s does not apply to it", field.Name))
		}
	}
	return faults
}

// feeders returns the names of some tables, and of all that feed them.
func feeders(declared map[string]Table, names ...string) map[string]bool {
	found := map[string]bool{}
	for names = slices.Clone(names); len(names) > 0; names = names[1:] {
		if !found[names[0]] {
			found[names[0]] = true
			names = append(names, declared[names[0]].inputs...)
		}
	}
	return found
}

// inOrder keeps the order of the list as far as it can, and drops the tables that lack an input.
func inOrder(waiting []Table) (ordered []Table) {
	placed := map[string]bool{}
	isReady := func(t Table) bool {
		return !slices.ContainsFunc(t.inputs, func(input string) bool { return !placed[input] })
	}
	for i := slices.IndexFunc(waiting, isReady); i >= 0; i = slices.IndexFunc(waiting, isReady) {
		ordered = append(ordered, waiting[i])
		placed[waiting[i].name] = true
		waiting = slices.Delete(waiting, i, i+1)
	}
	return ordered
}
