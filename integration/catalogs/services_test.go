// Package catalogs_test runs the library on real catalogs and a real object store.
package catalogs_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"github.com/testcontainers/testcontainers-go"
	tcexec "github.com/testcontainers/testcontainers-go/exec"
	"github.com/testcontainers/testcontainers-go/wait"
)

const (
	accessKey = "medallion"
	secretKey = "medallion-test-secret"
	password  = "medallion-test-password"

	// The REST catalog has a table bucket, whose name is the one that SeaweedFS takes
	// when a client sets no prefix. Everything else has a plain one.
	tableBucket = "warehouse"
	plainBucket = "files"
)

// services holds the URLs of the containers, which all tests share.
var services struct{ s3, rest, postgres string }

func TestMain(m *testing.M) {
	if dir := os.Getenv("INGEST_LAKE"); dir != "" {
		log.Fatal("the ingest ended before it was killed: ", ingest(context.Background(), dir, os.Getenv("INGEST_URL")))
	}
	code, err := runWithServices(m)
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(code)
}

func runWithServices(m *testing.M) (code int, err error) {
	ctx := context.Background()
	seaweedfs, err := startSeaweedFS(ctx)
	defer func() {
		err = errors.Join(err, testcontainers.TerminateContainer(seaweedfs, testcontainers.StopTimeout(0)))
	}()
	if err != nil {
		return 0, fmt.Errorf("SeaweedFS: %w", err)
	}
	postgres, err := startPostgres(ctx)
	defer func() {
		err = errors.Join(err, testcontainers.TerminateContainer(postgres, testcontainers.StopTimeout(0)))
	}()
	if err != nil {
		return 0, fmt.Errorf("PostgreSQL: %w", err)
	}
	for name, value := range map[string]string{
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_REGION": "us-east-1", "AWS_S3_ENDPOINT": services.s3,
		"AWS_ACCESS_KEY_ID": accessKey, "AWS_SECRET_ACCESS_KEY": secretKey, "AWS_SESSION_TOKEN": "",
	} {
		if err := os.Setenv(name, value); err != nil {
			return 0, err
		}
	}
	return m.Run(), nil
}

func onLoopback(ports ...string) testcontainers.CustomizeRequestOption {
	return testcontainers.WithHostConfigModifier(func(host *container.HostConfig) {
		host.PortBindings = network.PortMap{}
		for _, port := range ports {
			host.PortBindings[network.MustParsePort(port)] = []network.PortBinding{{HostIP: netip.MustParseAddr("127.0.0.1")}}
		}
	})
}

func startSeaweedFS(ctx context.Context) (*testcontainers.DockerContainer, error) {
	const s3Port, restPort = "8333/tcp", "8181/tcp"
	identities := fmt.Sprintf(`{"identities": [{"name": "tests", "credentials": [{"accessKey": %q, "secretKey": %q}],
		"actions": ["Admin", "Read", "Write", "List", "Tagging"]}]}`, accessKey, secretKey)
	c, err := testcontainers.Run(ctx, cmp.Or(os.Getenv("MEDALLION_SEAWEEDFS_IMAGE"), "chrislusf/seaweedfs:4.18"),
		testcontainers.WithEntrypoint("weed", "server", "-dir=/data", "-ip=127.0.0.1", "-ip.bind=127.0.0.1",
			"-s3", "-s3.ip.bind=0.0.0.0", "-s3.config=/s3.json",
			"-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=100", "-volume.minFreeSpace=0"),
		testcontainers.WithFiles(testcontainers.ContainerFile{
			Reader:            strings.NewReader(identities),
			ContainerFilePath: "/s3.json",
			FileMode:          0o644,
		}),
		testcontainers.WithExposedPorts(s3Port, restPort), onLoopback(s3Port, restPort),
		testcontainers.WithWaitStrategyAndDeadline(3*time.Minute,
			wait.ForHTTP("/status").WithPort(s3Port).WithStartupTimeout(3*time.Minute),
			wait.ForHTTP("/v1/config").WithPort(restPort)))
	if err != nil {
		return c, err
	}
	commands := fmt.Sprintf(`s3tables.bucket -create -name %s -account 000000000000\n`, tableBucket) +
		fmt.Sprintf(`s3.bucket.create -name %s\n`, plainBucket)
	script := fmt.Sprintf(`printf '%s' | weed shell -master=127.0.0.1:9333`, commands)
	code, output, err := c.Exec(ctx, []string{"/bin/sh", "-c", script}, tcexec.Multiplexed())
	if err != nil {
		return c, err
	}
	text, _ := io.ReadAll(output)
	if code != 0 {
		return c, fmt.Errorf("creating buckets: %s", text)
	}
	if services.s3, err = c.PortEndpoint(ctx, s3Port, "http"); err != nil {
		return c, err
	}
	services.rest, err = c.PortEndpoint(ctx, restPort, "http")
	return c, err
}

func startPostgres(ctx context.Context) (*testcontainers.DockerContainer, error) {
	const port = "5432/tcp"
	c, err := testcontainers.Run(ctx, cmp.Or(os.Getenv("MEDALLION_POSTGRES_IMAGE"), "postgres:15"),
		testcontainers.WithEnv(map[string]string{"POSTGRES_PASSWORD": password}),
		testcontainers.WithExposedPorts(port), onLoopback(port),
		// The official image first runs a server without TCP, to set itself up.
		testcontainers.WithWaitStrategyAndDeadline(3*time.Minute,
			wait.ForLog(`(?s)listening on IPv4.*ready to accept connections`).AsRegexp().WithStartupTimeout(3*time.Minute),
			wait.ForMappedPort(port)))
	if err != nil {
		return c, err
	}
	address, err := c.PortEndpoint(ctx, port, "")
	services.postgres = fmt.Sprintf("postgres://postgres:%s@%s/postgres?sslmode=disable", password, address)
	return c, err
}
