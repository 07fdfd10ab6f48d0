#!/usr/bin/env bash
# Becomes Debezium's connector for one database: connect.sh DIR BROKER REST_PORT DATABASE SCHEMAS
# It keeps its offsets in DIR. SCHEMAS says whether events carry theirs.
set -euo pipefail
dir=$1 broker=$2 rest=$3 database=$4 schemas=$5

cat >"$dir/worker.properties" <<PROPERTIES
bootstrap.servers=$broker
listeners=http://127.0.0.1:$rest
offset.storage.file.filename=$dir/offsets
offset.flush.interval.ms=3000
plugin.discovery=service_load
key.converter=org.apache.kafka.connect.json.JsonConverter
value.converter=org.apache.kafka.connect.json.JsonConverter
value.converter.schemas.enable=$schemas
value.converter.replace.null.with.default=false
PROPERTIES
cat >"$dir/connector.properties" <<PROPERTIES
name=$database
connector.class=io.debezium.connector.postgresql.PostgresConnector
plugin.name=pgoutput
slot.name=$database
topic.prefix=$database
database.hostname=127.0.0.1
database.port=$POSTGRES_PORT
database.user=postgres
database.dbname=$database
skipped.operations=none
PROPERTIES
exec java -Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Djava.net.preferIPv4Stack=true -cp "$CONNECT_JARS/*" \
  org.apache.kafka.connect.cli.ConnectStandalone "$dir/worker.properties" "$dir/connector.properties"
