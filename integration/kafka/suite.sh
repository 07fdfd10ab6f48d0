# shellcheck shell=bash
# source/kafka against Apache Kafka, and source/registry against Confluent's Python client.

source kafkabroker/install.sh
CONFLUENT_PYTHON=$(python_env confluent 'confluent-kafka[avro,protobuf,schemaregistry]==2.16.2' grpcio-tools)
export CONFLUENT_PYTHON

# TestPackageTestsPassOnARealBroker runs this, from the package's directory.
export KAFKA_PACKAGE_TESTS=$WORK/kafka.test
(cd .. && go test -c -o "$KAFKA_PACKAGE_TESTS" ./source/kafka)

# The tests start the broker themselves, since they also kill it.
go_test
