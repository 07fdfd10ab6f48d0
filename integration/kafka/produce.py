"""Sends the same orders in Avro and in Protobuf, with Confluent's client.

usage: produce.py BROKER REGISTRY TOPIC COUNT
Every second Avro order is of a newer schema, which has a coupon.
"""

import importlib
import json
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from importlib.resources import files
from pathlib import Path
from typing import Any

from confluent_kafka import Producer
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from grpc_tools import protoc

CUSTOMER = {"type": "record", "name": "shop.Customer", "fields": [{"name": "name", "type": "string"}]}
FIELDS: list[dict[str, Any]] = [
    {"name": "id", "type": "long"},
    {"name": "customer", "type": "shop.Customer"},
    {"name": "at", "type": {"type": "long", "logicalType": "timestamp-micros"}},
    {"name": "tags", "type": {"type": "array", "items": "string"}},
]
COUPON = {"name": "coupon", "type": ["null", "string"], "default": None}


def avro_serializer(registry: SchemaRegistryClient, fields: list[dict[str, Any]]) -> AvroSerializer:
    registry.register_schema("customer", Schema(json.dumps(CUSTOMER), "AVRO"))
    text = json.dumps({"type": "record", "name": "shop.Order", "fields": fields})
    return AvroSerializer(registry, Schema(text, "AVRO", [SchemaReference("shop.Customer", "customer", 1)]))


def compile_order(folder: str) -> Any:
    includes = [f"-I{Path(__file__).parent}", f"-I{files('grpc_tools') / '_proto'}"]
    if protoc.main(["protoc", *includes, f"--python_out={folder}", "order.proto", "customer.proto"]):
        sys.exit("protoc failed")
    sys.path.append(folder)
    return importlib.import_module("order_pb2").Order


def main(broker: str, url: str, topic: str, count: int) -> None:
    registry = SchemaRegistryClient({"url": url})
    producer = Producer({"bootstrap.servers": broker})
    with tempfile.TemporaryDirectory() as folder:
        message = compile_order(folder)
    avro = [avro_serializer(registry, FIELDS), avro_serializer(registry, [*FIELDS, COUPON])]
    protobuf = ProtobufSerializer(message, registry)
    for n in range(count):
        order: dict[str, Any] = {
            "id": n,
            "customer": {"name": f"é{n}"},
            "at": datetime(2026, 6, 1, tzinfo=UTC) + timedelta(microseconds=n),
            "tags": ["a", str(n)],
        }
        if n % 2:
            order["coupon"] = f"c{n}"
        producer.produce(topic, avro[n % 2](order, SerializationContext("avro", MessageField.VALUE)))
        producer.produce(topic, protobuf(message(**order), SerializationContext("protobuf", MessageField.VALUE)))
    if producer.flush(60):
        sys.exit("some records were not delivered")


main(sys.argv[1], sys.argv[2], sys.argv[3], int(sys.argv[4]))
