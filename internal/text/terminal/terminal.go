// Package terminal shows the progress of long work on one line.
package terminal

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/term"
)

const (
	erase = "\r\x1b[K"

	// A line that wrapped could not be erased.
	wrapOff, wrapOn = "\x1b[?7l", "\x1b[?7h"
)

// Is reports whether w is a terminal.
func Is(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// Redraw replaces the line that the cursor is on.
func Redraw(w io.Writer, text string) { fmt.Fprint(w, erase+wrapOff+text+wrapOn) }

// Erase empties it.
func Erase(w io.Writer) { fmt.Fprint(w, erase) }
