package java

import (
	"slices"
	"strings"
)

// The histories keep clear of what Java cannot do in its own tables either, and of one
// limit of ours.

func (h *history) readers() []*worker {
	if h.olderReads() {
		return []*worker{newer, older}
	}
	return []*worker{newer}
}

// olderReads reports whether the older version can load the table.
func (h *history) olderReads() bool {
	return (h.format < 3 || !h.newTypes) && !h.lostSource
}

// writer returns the version that changes the table. The older one knows only a draft
// of format 3, and cannot write a fixed value to a manifest.
func (h *history) writer() *worker {
	byFixed := false
	for f := range h.partitioned {
		byFixed = byFixed || f.typ == "fixed[2]"
	}
	if h.oldJava && h.format < 3 && h.olderReads() && !byFixed {
		return older
	}
	return newer
}

func (h *history) canFilter(w *worker, f filter) bool {
	leaf := f.path.last()
	switch {
	case leaf.typ == "uuid": // It compares them as signed numbers, and their bounds as bytes.
		return f.op == "null"
	case strings.HasSuffix(leaf.typ, "_ns") && h.partitioned[leaf]: // It takes a set's nanoseconds for microseconds.
		return f.op != "in"
	case w == older && leaf.required && len(f.path) > 1: // It forgets that the struct may be NULL.
		return false
	case w == older && leaf.initial != nil: // It skips a file that lacks the column, whatever its default.
		return false
	}
	return true
}

func (h *history) canPartition(t term) bool {
	// Java fills a nested field from the partition, and so makes up a struct that was NULL.
	if t.transform == "identity" && len(t.path) > 1 {
		return false
	}
	// iceberg-go cannot write a manifest with two decimals.
	return !t.isDecimal() || !slices.ContainsFunc(h.spec, term.isDecimal)
}

func (t term) isDecimal() bool {
	return strings.HasPrefix(t.path.last().typ, "decimal") && !strings.HasPrefix(t.transform, "bucket")
}
