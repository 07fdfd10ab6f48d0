package store

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"

	iceio "github.com/apache/iceberg-go/io"
)

// urlStart matches a scheme, the user's name and password if any, and the host.
var urlStart = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+.-]*://)(?:[^/]*@)?([^/?#]*)`)

// Open returns the file system of a location that a user gave, and the location
// as [Normalize] spells it. It touches no file, so the location need not exist.
// properties are iceberg-go's settings for an object store.
func Open(ctx context.Context, location string, properties map[string]string) (*FS, string, error) {
	location, err := Normalize(location)
	if err != nil {
		return nil, "", err
	}
	if _, local := LocalPath(location); local {
		return New(iceio.LocalFS{}), location, nil
	}

	// An object's key is taken as it is written, but iceberg-go finds the bucket
	// by parsing the whole location as a URL, which a stray % would fail.
	parsable := location
	if _, err := url.Parse(location); err != nil {
		parsable = urlStart.FindString(location)
	}
	base, err := iceio.LoadFS(ctx, properties, parsable)
	if err != nil {
		return nil, "", redactedError{err, parsable}
	}
	return New(base), location, nil
}

// Normalize spells a location that a user gave so that "/" and a name can be
// added to it. A local one becomes an absolute path, in which no character is
// special. A file URL that would lose a part of itself on the way is refused.
func Normalize(location string) (string, error) {
	if location == "" {
		return "", errors.New("a location is required")
	}
	if err := checkFileURL(location); err != nil {
		return "", err
	}
	if path, local := LocalPath(location); local {
		return filepath.Abs(path)
	}
	return strings.TrimRight(location, "/"), nil
}

func checkFileURL(location string) error {
	rest, isFileURL := strings.CutPrefix(location, "file:")
	if !isFileURL {
		return nil
	}
	if strings.ContainsAny(rest, "?#") {
		return fmt.Errorf("the URL %q ends at its ? or #; give a plain path, or write them as %%3F and %%23", location)
	}
	start := urlStart.FindStringSubmatch(location)
	onOtherHost := start != nil && start[2] != "" && start[2] != "localhost"
	if onOtherHost || !strings.HasPrefix(rest, "/") {
		return fmt.Errorf("the URL %q has no absolute path; give a plain path, or begin it with file:///", location)
	}
	return nil
}

// LocalPath returns the path of a location on this machine's disk.
func LocalPath(location string) (path string, ok bool) {
	rest, isFileURL := strings.CutPrefix(location, "file:")
	if !isFileURL {
		return location, !urlStart.MatchString(location)
	}
	if u, err := url.Parse(location); err == nil {
		return filepath.FromSlash(u.Path), true
	}
	// A % that starts no escape stands for itself.
	path = strings.TrimPrefix(strings.TrimPrefix(rest, "//localhost"), "//")
	return filepath.FromSlash(path), strings.HasPrefix(path, "/")
}

// Redact returns a location for a message: without a URL's user, password and
// query, any of which may be a secret.
func Redact(location string) string {
	start := urlStart.FindStringSubmatch(location)
	if start == nil {
		return location
	}
	path, _, _ := strings.Cut(location[len(start[0]):], "?")
	return start[1] + start[2] + path
}

// A redactedError is an error of iceberg-go's, which quotes the whole location.
type redactedError struct {
	cause    error
	location string
}

func (e redactedError) Error() string {
	return strings.ReplaceAll(e.cause.Error(), e.location, Redact(e.location))
}

func (e redactedError) Unwrap() error { return e.cause }

// ReadGap returns how far apart two stretches of a file may be for one read of both to be
// quicker than two.
func ReadGap(location string) int64 {
	if _, local := LocalPath(location); local {
		return 4 << 10
	}
	return 2 << 20 // A request costs as much as megabytes.
}
