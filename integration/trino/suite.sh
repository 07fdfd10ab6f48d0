# shellcheck shell=bash
# Trino shares an embedded lake with the library. Its first run downloads 800 MB.

version=476
sqlite=3.50.3.0
jdk=$CACHE/openjdk-25
trino=$CACHE/trino-$version

if [[ ! -x $jdk/bin/java ]]; then
  command -v micromamba >/dev/null || { echo "install micromamba, which fetches Java 25 from conda-forge" >&2 && exit 1; }
  micromamba create -q -y -p "$jdk" -c conda-forge openjdk=25
fi
if [[ ! -d $trino ]]; then
  command -v mvn >/dev/null || apt_install maven
  for artifact in io.trino:trino-server:$version:tar.gz org.xerial:sqlite-jdbc:$sqlite; do
    (cd "$WORK" && mvn -q -B dependency:copy -Dartifact="$artifact" -DoutputDirectory="$WORK")
  done
  tar -C "$WORK" -xzf "$WORK/trino-server-$version.tar.gz"
  unpacked=$WORK/trino-server-$version
  find "$unpacked/plugin" -mindepth 1 -maxdepth 1 ! -name iceberg -exec rm -r {} +
  mv "$WORK/sqlite-jdbc-$sqlite.jar" "$unpacked/plugin/iceberg"
  mv "$unpacked" "$trino"
fi

port=$(free_port)
export TRINO_URL=http://127.0.0.1:$port TRINO_LAKE=$WORK/lake
mkdir -p "$TRINO_LAKE" "$WORK/trino/etc/catalog"
cat >"$WORK/trino/etc/config.properties" <<EOF
node.environment=test
node.bind-ip=127.0.0.1
node.internal-address=127.0.0.1
http-server.http.port=$port
http-server.log.enabled=false
discovery.uri=$TRINO_URL
plugin.dir=$trino/plugin
web-ui.enabled=false
EOF
cat >"$WORK/trino/etc/catalog/lake.properties" <<EOF
connector.name=iceberg
iceberg.catalog.type=jdbc
iceberg.jdbc-catalog.catalog-name=default
iceberg.jdbc-catalog.driver-class=org.sqlite.JDBC
iceberg.jdbc-catalog.connection-url=jdbc:sqlite:$TRINO_LAKE/catalog.db?busy_timeout=10000
iceberg.jdbc-catalog.default-warehouse-dir=file://$TRINO_LAKE
iceberg.expire-snapshots.min-retention=0s
iceberg.remove-orphan-files.min-retention=0s
fs.hadoop.enabled=true
EOF

# Trino does not create the catalog's tables, so the library makes the lake first.
printf 'id\n1\n' >"$WORK/first.csv"
(cd .. && go run ./cmd/medallion merge --lake "$TRINO_LAKE" --key id first.table "$WORK/first.csv" >/dev/null)

start trino env -C "$WORK/trino" LC_ALL=C.UTF-8 "$jdk/bin/java" -Xmx2g -XX:TieredStopAtLevel=1 \
  -Djdk.attach.allowAttachSelf=true -XX:+EnableDynamicAgentLoading --enable-native-access=ALL-UNNAMED \
  -Dconfig=etc/config.properties -cp "$trino/lib/*" io.trino.server.TrinoServer
wait_for 300 grep -q 'SERVER STARTED' "$WORK/trino.log"
go_test
