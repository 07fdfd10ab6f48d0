# shellcheck shell=bash
# Fetches Apache Kafka's jars from Maven Central, and exports KAFKA_JARS.

kafka_version=4.4.0
command -v java >/dev/null || apt_install default-jre-headless

# fetch_jars POM DIR fills a directory with the jars that a project names.
fetch_jars() {
  [[ -d $2 ]] && return
  command -v mvn >/dev/null || apt_install maven
  mvn -q -B -f "$1" -Dkafka.version=$kafka_version dependency:copy-dependencies -DoutputDirectory="$WORK/jars"
  mv "$WORK/jars" "$2"
}

export KAFKA_JARS=$CACHE/kafka-$kafka_version
fetch_jars kafkabroker/pom.xml "$KAFKA_JARS"
