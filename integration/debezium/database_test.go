package debezium_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/shopspring/decimal"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A note is a row of the database. Its body is stored apart, so an event that leaves it
// unchanged holds a placeholder.
type note struct {
	ID    int64            `arrow:"id"`
	Title *string          `arrow:"title"`
	Body  string           `arrow:"body"`
	Price *decimal.Decimal `arrow:"price,decimal(10,2)"`
	Views int64            `arrow:"views"`
	Seen  time.Time        `arrow:"seen"`
	Color *string          `arrow:"color"`
}

const createNotes = `
	CREATE TABLE notes (
		id bigint PRIMARY KEY, title text DEFAULT 'untitled', body text NOT NULL,
		price numeric(10,2), views integer NOT NULL DEFAULT 0, seen timestamptz NOT NULL DEFAULT now());
	ALTER TABLE notes ALTER body SET STORAGE EXTERNAL;
	INSERT INTO notes (id, body) SELECT n, repeat(n::text, 4000) FROM generate_series(1, 30) n`

type database struct{ name string }

func (d database) connect(t *testing.T) *pgx.Conn {
	url := fmt.Sprintf("postgres://postgres@127.0.0.1:%s/%s", os.Getenv("POSTGRES_PORT"), d.name)
	conn, err := pgx.Connect(t.Context(), url+"?default_query_exec_mode=simple_protocol")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, conn.Close(context.Background())) })
	return conn
}

func (d database) exec(t *testing.T, sql string) {
	conn := d.connect(t)
	_, err := conn.Exec(t.Context(), sql)
	for isLostRace(err) {
		_, err = conn.Exec(t.Context(), sql)
	}
	require.NoError(t, err)
}

func (d database) notes(t *testing.T) []note {
	rows, err := d.connect(t).Query(t.Context(), "SELECT id, title, body, price, views, seen, color FROM notes")
	require.NoError(t, err)
	notes, err := pgx.CollectRows(rows, pgx.RowToStructByPos[note])
	require.NoError(t, err)
	return notes
}

// statements take two keys.
var statements = []string{
	"INSERT INTO notes (id, body, price) VALUES (%d, repeat('%[2]d', 4000), -%[2]d.05) ON CONFLICT DO NOTHING",
	"INSERT INTO notes (id, title, body) VALUES (%d, NULL, 'short %d') ON CONFLICT DO NOTHING",
	"UPDATE notes SET title = 'title %[2]d', views = views + 1 WHERE id = %[1]d",
	"UPDATE notes SET body = repeat('b%[2]d', 3000), seen = now() WHERE id = %[1]d",
	"UPDATE notes SET id = %[2]d WHERE id = %[1]d",
	"DELETE FROM notes WHERE id IN (%d, %d)",
}

// write runs transactions on few keys from several connections, until stop is called.
func (d database) write(t *testing.T, seed uint64) (stop func()) {
	var running sync.WaitGroup
	ctx, cancel := context.WithCancel(t.Context())
	for writer := range uint64(4) {
		conn, random := d.connect(t), rand.New(rand.NewPCG(seed, writer))
		running.Go(func() {
			for ctx.Err() == nil {
				sql := ""
				for range 1 + random.IntN(3) {
					sql += fmt.Sprintf(statements[random.IntN(len(statements))], random.IntN(60), random.IntN(60))
					sql += "; SELECT pg_sleep(0.02);"
				}
				if _, err := conn.Exec(t.Context(), sql); !isLostRace(err) {
					assert.NoError(t, err)
				}
			}
		})
	}
	return func() {
		cancel()
		running.Wait()
	}
}

func isLostRace(err error) bool {
	const uniqueViolation, deadlock = "23505", "40P01"
	cause, ok := errors.AsType[*pgconn.PgError](err)
	return ok && (cause.Code == uniqueViolation || cause.Code == deadlock)
}
