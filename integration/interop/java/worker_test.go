package java

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/medallion/medallion/lake"
)

// The tests share one lake, and one process for each version of Java's library.
var (
	shared       *lake.Lake
	older, newer *worker
)

func TestMain(m *testing.M) {
	if err := runTests(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runTests(m *testing.M) error {
	scratch, err := os.MkdirTemp("", "java")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	dir := filepath.Join(scratch, "the låke")
	if shared, err = lake.Open(context.Background(), dir, lake.Config{}); err != nil {
		return err
	}
	defer func() { _ = shared.Close() }()
	if older, err = start("ICEBERG_OLDER", dir); err != nil {
		return err
	}
	defer older.stop()
	if newer, err = start("ICEBERG_NEWER", dir); err != nil {
		return err
	}
	defer newer.stop()
	m.Run()
	return nil
}

// A worker is a process that runs Worker.java.
type worker struct {
	name    string
	cmd     *exec.Cmd
	in      io.WriteCloser
	replies *json.Decoder
}

type request = map[string]any

// start takes the class path from an environment variable.
func start(variable, dir string) (*worker, error) {
	classPath := os.Getenv(variable)
	if classPath == "" {
		return nil, fmt.Errorf("%s is not set; run this through integration/run interop", variable)
	}
	cmd := exec.CommandContext(context.Background(), "java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx1g",
		"-cp", classPath, "Worker", dir)
	cmd.Env = append(os.Environ(), "LC_ALL=C.UTF-8")
	cmd.Stderr = os.Stderr
	in, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	name := filepath.Base(filepath.SplitList(classPath)[0])
	return &worker{name: name, cmd: cmd, in: in, replies: json.NewDecoder(out)}, cmd.Start()
}

func (w *worker) stop() {
	_ = w.in.Close()
	_ = w.cmd.Wait() // The tests have had their answers.
}

// ask decodes the answer to a request into result, which may be nil.
func (w *worker) ask(action, table string, r request, result any) error {
	whole := request{"action": action, "table": table}
	for name, value := range r {
		whole[name] = value
	}
	if err := json.NewEncoder(w.in).Encode(whole); err != nil {
		return err
	}
	reply := struct {
		Result any
		Error  string
	}{Result: result}
	if err := w.replies.Decode(&reply); err != nil {
		return err
	}
	if reply.Error != "" {
		return fmt.Errorf("%s failed at %s: %s", w.name, action, reply.Error)
	}
	return nil
}
