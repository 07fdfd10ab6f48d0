package lake

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	sqlcatalog "github.com/apache/iceberg-go/catalog/sql"
	"github.com/apache/iceberg-go/config"
	"gopkg.in/yaml.v3"
)

// OpenCatalog opens the lake in a catalog that iceberg-go's own configuration file
// describes: .iceberg-go.yaml, in $GOICEBERG_HOME or else the home directory.
//
// The program must import what the catalog needs: its type unless that is "sql",
// its SQL driver unless that is SQLite, and its object store. For example:
//
//	import (
//		_ "github.com/apache/iceberg-go/catalog/rest"
//		_ "github.com/apache/iceberg-go/io/gocloud/s3"
//		_ "github.com/jackc/pgx/v5/stdlib"
//	)
func OpenCatalog(ctx context.Context, name string, cfg Config) (*Lake, error) {
	entry, others, err := configured(name)
	if err != nil {
		return nil, fmt.Errorf("lake: catalog %q: %w", name, err)
	}
	props := catalogProperties(entry, others)
	cat, err := catalog.Load(ctx, name, props)
	if err != nil {
		return nil, fmt.Errorf("lake: catalog %q: %w", name, redact(err, props))
	}
	l := New(cat, cfg)
	l.props = props
	if closer, ok := cat.(io.Closer); ok {
		l.close = closer.Close
	}
	return l, nil
}

// configured returns a catalog's entry as iceberg-go reads it, and all of its settings.
func configured(name string) (*config.CatalogConfig, iceberg.Properties, error) {
	var path string // iceberg-go's default is in the home directory.
	if dir := os.Getenv("GOICEBERG_HOME"); dir != "" {
		path = filepath.Join(dir, ".iceberg-go.yaml")
	}
	contents, err := config.LoadConfigFile(path)
	if err != nil {
		return nil, nil, err
	}
	entry, entryErr := config.ParseConfig(contents, name)
	settings, err := settingsOf(contents, name)
	switch {
	case entryErr != nil || err != nil: // The parser's message quotes the file, secrets and all.
		return nil, nil, errors.New(".iceberg-go.yaml is not valid YAML in iceberg-go's layout")
	case entry == nil:
		const searched = "$GOICEBERG_HOME or else the home directory"
		return nil, nil, errors.New("it is not in .iceberg-go.yaml, which is looked for in " + searched)
	case entry.AwsProfile != "" && entry.AwsProfile != os.Getenv("AWS_PROFILE"):
		// Only that variable reaches both the catalog and S3.
		return nil, nil, fmt.Errorf("it names an aws-profile; set AWS_PROFILE=%s in the environment", entry.AwsProfile)
	}
	return entry, settings, nil
}

// settingsOf returns every setting of a catalog as a property, since iceberg-go's own
// parser drops those that it has no field for, such as token.
func settingsOf(contents []byte, name string) (iceberg.Properties, error) {
	var file struct {
		Default  string               `yaml:"default-catalog"`
		Catalogs map[string]yaml.Node `yaml:"catalog"`
	}
	if err := yaml.Unmarshal(contents, &file); err != nil {
		return nil, err
	}
	props := iceberg.Properties{}
	flatten(props, "", file.Catalogs[cmp.Or(name, file.Default, "default")])
	// iceberg-go takes these without a prefix, though they suit the section rest as well.
	for _, key := range []string{"token", "scope", "oauth2-server-uri", "audience", "resource", "prefix"} {
		if value, ok := props["rest."+key]; ok {
			props[key] = cmp.Or(props[key], value)
			delete(props, "rest."+key)
		}
	}
	return props, nil
}

// flatten names each value by its path, with dots. A list becomes words.
func flatten(props iceberg.Properties, path string, node yaml.Node) {
	var (
		section map[string]yaml.Node
		list    []string
		value   string
	)
	switch {
	case node.Decode(&section) == nil:
		for key, child := range section {
			flatten(props, strings.TrimPrefix(path+"."+key, "."), child)
		}
	case node.Decode(&list) == nil:
		props[path] = strings.Join(list, " ")
	case node.Decode(&value) == nil:
		props[path] = value
	}
}

// catalogProperties passes on the settings that catalog.Load itself leaves out.
func catalogProperties(entry *config.CatalogConfig, others iceberg.Properties) iceberg.Properties {
	props := maps.Clone(others)
	maps.Copy(props, iceberg.Properties{
		"type":       entry.CatalogType,
		"uri":        entry.URI,
		"credential": entry.Credential,
		"warehouse":  entry.Warehouse,
	})
	if entry.CatalogType == "sql" {
		driver := entry.SQLDriver
		if !slices.Contains(sql.Drivers(), driver) { // The file may have been written for another program.
			driver = cmp.Or(map[string]string{"postgres": "pgx", "sqlite": "sqlite"}[entry.SQLDialect], driver)
		}
		props[sqlcatalog.DialectKey], props[sqlcatalog.DriverKey] = entry.SQLDialect, driver
	}
	if rest := entry.RestOptions; rest != nil {
		props["rest.sigv4-enabled"] = strconv.FormatBool(rest.SigV4Enabled)
		props["rest.signing-name"], props["rest.signing-region"] = rest.SigningName, rest.SigningRegion
	}
	return props
}

var secretKey = regexp.MustCompile(`(?i)(token|secret|password|key|authorization)$`)

var passwordInURI = regexp.MustCompile(`^(?:\w+://)?[^/:@]*:(.+)@|password=('[^']*'|[^&\s]+)`)

// redact removes a catalog's secrets from an error, whichever driver made it.
func redact(err error, props iceberg.Properties) error {
	_, secret, _ := strings.Cut(props["credential"], ":")
	secrets := []string{props["credential"], secret}
	for key, value := range props {
		if secretKey.MatchString(key) {
			secrets = append(secrets, value)
		}
	}
	for _, m := range passwordInURI.FindAllStringSubmatch(props["uri"], -1) {
		password := m[1] + m[2]
		decoded, _ := url.PathUnescape(password)
		// A URL parser takes what precedes a slash in a password for the port, and quotes it.
		secrets = append(secrets, password, decoded, password[:max(0, strings.IndexAny(password, "/?#"))])
	}
	text := err.Error()
	for _, secret := range secrets {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "REDACTED")
		}
	}
	if text == err.Error() {
		return err
	}
	return errors.New(text)
}
