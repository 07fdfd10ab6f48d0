// Package kafkabroker starts Apache Kafka, and other processes that tests kill. A suite
// installs the broker by sourcing install.sh.
package kafkabroker

import (
	"context"
	"net"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// A Process is a child that does not outlive the test.
type Process struct{ *exec.Cmd }

// Spawn starts a process. Unless cmd says otherwise, its output goes to the test's log.
func Spawn(t *testing.T, cmd *exec.Cmd) Process {
	t.Helper()
	if cmd.Stdout == nil {
		cmd.Stdout = t.Output()
	}
	cmd.Stderr = t.Output()
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(t, cmd.Start())
	p := Process{cmd}
	t.Cleanup(p.Kill)
	return p
}

// Kill is kill -9. It does nothing to a process that has ended.
func (p Process) Kill() {
	_ = p.Process.Kill()
	_ = p.Wait()
}

// A Broker is a one-node cluster.
type Broker struct {
	Process
	dir, port, controllerPort string
}

// New starts a broker.
func New(t *testing.T) *Broker {
	require.NotEmpty(t, os.Getenv("KAFKA_JARS"), "run this with integration/run")
	b := &Broker{dir: t.TempDir(), port: FreePort(t), controllerPort: FreePort(t)}
	b.Start(t)
	return b
}

// FreePort returns a port on loopback that nothing listens on.
func FreePort(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { require.NoError(t, listener.Close()) }()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

// Address is where clients find the broker.
func (b *Broker) Address() string { return "127.0.0.1:" + b.port }

// Start starts the broker on the log that it has, and waits for it.
func (b *Broker) Start(t *testing.T) {
	t.Helper()
	b.Process = Spawn(t, exec.Command("../kafkabroker/broker.sh", b.dir, b.port, b.controllerPort))
	admin := kadm.NewClient(b.Client(t))
	require.Eventually(t, func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		brokers, err := admin.ListBrokers(ctx)
		return err == nil && len(brokers) == 1
	}, 3*time.Minute, 200*time.Millisecond, "the broker did not come up")
}

// Client returns a client that the end of the test closes.
func (b *Broker) Client(t *testing.T, opts ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(b.Address()), kgo.MetadataMinAge(100*time.Millisecond))...)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}
