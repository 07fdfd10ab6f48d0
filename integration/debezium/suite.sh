# shellcheck shell=bash
# source/debezium against PostgreSQL, Apache Kafka and Debezium.

source kafkabroker/install.sh
export CONNECT_JARS=$CACHE/debezium-3.7.1-kafka-$kafka_version
fetch_jars debezium/pom.xml "$CONNECT_JARS"
apt_install postgresql

# PostgreSQL does not run as root.
bin=$(printf '%s\n' /usr/lib/postgresql/* | sort -V | tail -n 1)/bin
owner=()
mkdir "$WORK/postgres"
if ((EUID == 0)); then
  owner=(setpriv --reuid postgres --regid postgres --clear-groups)
  chmod o+x "$WORK" && chown postgres "$WORK/postgres"
fi
"${owner[@]}" env -C "$WORK" "$bin/initdb" -D postgres -U postgres -A trust -E UTF8 --locale C --no-sync >/dev/null
POSTGRES_PORT=$(free_port)
export POSTGRES_PORT
start postgres "${owner[@]}" env -C "$WORK" "$bin/postgres" -D postgres -h 127.0.0.1 -p "$POSTGRES_PORT" -k '' \
  -c wal_level=logical -c deadlock_timeout=50ms -c log_min_error_statement=panic
wait_for 60 "$bin/pg_isready" -h 127.0.0.1 -p "$POSTGRES_PORT"

# The tests start the broker and the connector themselves, since they also kill them.
go_test
