#!/usr/bin/env bash
# Becomes an Apache Kafka broker on loopback: broker.sh DIR PORT CONTROLLER_PORT
# It keeps its log in DIR, and takes up the one that is there.
set -euo pipefail
dir=$1 port=$2 controller=$3
java=(java -Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Djava.net.preferIPv4Stack=true -cp "$KAFKA_JARS/*")

mkdir -p "$dir"
cat >"$dir/server.properties" <<PROPERTIES
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:$controller
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://127.0.0.1:$port,CONTROLLER://127.0.0.1:$controller
log.dirs=$dir/log
auto.create.topics.enable=false
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
transaction.state.log.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
broker.session.timeout.ms=6000
broker.heartbeat.interval.ms=500
PROPERTIES
[[ -d $dir/log ]] || "${java[@]}" kafka.tools.StorageTool format -t bWVkYWxsaW9uLXRlc3RzMQ -c "$dir/server.properties"
exec "${java[@]}" kafka.Kafka "$dir/server.properties"
