// Package registry decodes records in Confluent's framing: a zero byte, the id of a schema
// in a registry, and then Avro, Protobuf or JSON.
//
//	format, err := registry.Format(registry.Config{URL: "http://localhost:8081"})
//	decoder, err := source.NewDecoderOf[Order](source.DecoderConfig{Format: format})
//
// Each record is read by the schema that it was written with, and its fields go to columns
// by name. So a field that an older schema lacks is NULL, and a newer one is unknown.
//
// If the registry cannot be asked, the run fails and loses nothing. A record that has no
// framing, or names a schema that the registry does not have, is a dead letter.
package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/medallion/medallion/internal/run/part"
	"github.com/medallion/medallion/internal/text/decode"
	"github.com/medallion/medallion/source"
)

// Config says where the registry is.
type Config struct {
	// URL is required. A user and a password in it are sent by basic authentication.
	URL string

	// Options are franz-go's, such as those for TLS or a bearer token.
	Options []sr.ClientOpt
}

// Format returns the format of the registry's records. It sends no request until it meets
// one, and then one for each schema. It is safe for concurrent use.
func Format(cfg Config) (source.Format, error) {
	address, err := url.Parse(cfg.URL)
	if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
		return source.Format{}, errors.New("registry: URL must be that of an http or https server")
	}
	user := address.User
	address.User = nil
	options := []sr.ClientOpt{sr.URLs(strings.TrimRight(address.String(), "/"))}
	if user != nil {
		password, _ := user.Password()
		options = append(options, sr.BasicAuth(user.Username(), password))
	}
	client, err := sr.NewClient(append(options, cfg.Options...)...)
	if err != nil {
		return source.Format{}, fmt.Errorf("registry: %w", err)
	}
	r := &registry{client: client}
	return source.Format(decode.NewFormat(r.open)), nil
}

type registry struct {
	client *sr.Client

	known sync.Map // of an opener, by id

	// The ids that the last attempt found no schema for. The next asks again.
	mu      sync.Mutex
	attempt *part.Attempt
	faults  map[int]error
}

// An opener reads what follows the id of one schema.
type opener func(body []byte) (decode.Message, error)

func (r *registry) open(ctx context.Context, payload []byte) (decode.Message, error) {
	if len(payload) == 0 {
		return decode.Message{}, errors.New("the record is empty")
	}
	id, body, err := new(sr.ConfluentHeader).DecodeID(payload)
	if err != nil {
		return decode.Message{}, errors.New("the record does not begin with a zero byte and the id of a schema")
	}
	known, ok := r.known.Load(id)
	if !ok {
		if known, err = r.load(ctx, id); err != nil {
			return decode.Message{}, err
		}
	}
	return known.(opener)(body)
}

func (r *registry) load(ctx context.Context, id int) (opener, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if attempt := part.From(ctx); attempt == nil || attempt != r.attempt {
		r.attempt, r.faults = attempt, map[int]error{}
	}
	if err := r.faults[id]; err != nil {
		return nil, err
	}
	open, err := r.compile(ctx, id)
	if err != nil {
		r.faults[id] = fmt.Errorf("schema %d: %w", id, err)
		return nil, r.faults[id]
	}
	r.known.Store(id, open)
	return open, nil
}

func (r *registry) compile(ctx context.Context, id int) (opener, error) {
	schema, err := r.client.SchemaByID(ctx, id)
	if err != nil {
		return nil, explain(err)
	}
	if schema.Type == sr.TypeJSON {
		return func(body []byte) (decode.Message, error) { return decode.Message{Body: body}, nil }, nil
	}
	references := referenced{client: r.client, seen: map[sr.SchemaReference]bool{}}
	if err := references.follow(ctx, schema); err != nil {
		return nil, err
	}
	if schema.Type == sr.TypeProtobuf {
		return protobufOpener(ctx, schema.Schema, references.schemas)
	}
	return avroOpener(schema.Schema, references.schemas)
}

// explain tells a registry that says it lacks a schema from one that cannot be asked. A 404
// with no such code may come from any server.
func explain(err error) error {
	const noSubject, noVersion, noSchema = 40401, 40402, 40403
	if answer, ok := errors.AsType[*sr.ResponseError](err); ok {
		switch answer.ErrorCode {
		case noSubject, noVersion, noSchema:
			return errors.New("the registry does not have it, or one that it refers to")
		}
		err = fmt.Errorf("it answered %d: %.200q", answer.StatusCode, cmp.Or(answer.Message, string(answer.Raw)))
	}
	return decode.Unavailable{Cause: fmt.Errorf("the schema registry cannot be asked: %w", err)}
}

// A reference is a schema, and the name by which another knows it.
type reference struct{ name, text string }

// referenced gathers the schemas that one needs, each after those that it needs itself.
type referenced struct {
	client  *sr.Client
	seen    map[sr.SchemaReference]bool
	schemas []reference
}

func (r *referenced) follow(ctx context.Context, from sr.Schema) error {
	const maxReferences = 1000
	for _, ref := range from.References {
		if r.seen[ref] {
			continue
		}
		r.seen[ref] = true
		if len(r.seen) > maxReferences {
			return fmt.Errorf("it has more references than the limit of %d", maxReferences)
		}
		// A subject may have been deleted while records still use it.
		found, err := r.client.SchemaByVersion(sr.WithParams(ctx, sr.ShowDeleted), ref.Subject, ref.Version)
		if err != nil {
			return explain(err)
		}
		if err := r.follow(ctx, found.Schema); err != nil {
			return err
		}
		r.schemas = append(r.schemas, reference{ref.Name, found.Schema.Schema})
	}
	return nil
}
