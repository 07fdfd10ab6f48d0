import com.fasterxml.jackson.databind.JsonNode;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.time.OffsetDateTime;
import java.time.ZoneOffset;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import org.apache.iceberg.data.GenericRecord;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.types.Type;
import org.apache.iceberg.types.Types;
import org.apache.iceberg.util.ByteBuffers;
import org.apache.iceberg.util.DateTimeUtil;
import org.apache.iceberg.util.UUIDUtil;

/** Converts between Iceberg's values and the text that types_test.go describes. */
final class Values {
  private static final HexFormat HEX = HexFormat.of();

  private Values() {}

  /** Returns a primitive value in the form that filters and defaults take. */
  static Object literal(Type type, String text) {
    return switch (type.typeId()) {
      case BOOLEAN -> Boolean.valueOf(text);
      case INTEGER, DATE -> Integer.valueOf(text);
      case LONG, TIME, TIMESTAMP -> Long.valueOf(text);
      case TIMESTAMP_NANO -> timestamp(type, Long.parseLong(text)).toString(); // A long would be microseconds.
      case FLOAT -> Float.valueOf((float) Double.longBitsToDouble(Long.parseUnsignedLong(text, 16)));
      case DOUBLE -> Double.valueOf(Double.longBitsToDouble(Long.parseUnsignedLong(text, 16)));
      case DECIMAL -> new BigDecimal(new BigInteger(text), ((Types.DecimalType) type).scale());
      case UUID -> UUIDUtil.convert(HEX.parseHex(text));
      case FIXED, BINARY -> ByteBuffer.wrap(HEX.parseHex(text));
      default -> text;
    };
  }

  /** Returns a value in the form that a {@link Record} holds. */
  static Object generic(Type type, JsonNode value) {
    if (value == null || value.isNull()) {
      return null;
    }
    String text = value.asText();
    return switch (type.typeId()) {
      case STRUCT -> record(type.asStructType(), value);
      case LIST -> list(type.asListType(), value);
      case MAP -> map(type.asMapType(), value);
      case DATE -> LocalDate.ofEpochDay(Long.parseLong(text));
      case TIME -> DateTimeUtil.timeFromMicros(Long.parseLong(text));
      case TIMESTAMP, TIMESTAMP_NANO -> timestamp(type, Long.parseLong(text));
      case FIXED -> HEX.parseHex(text);
      default -> literal(type, text);
    };
  }

  static Record record(Types.StructType type, JsonNode value) {
    Record record = GenericRecord.create(type);
    type.fields().forEach(f -> record.setField(f.name(), generic(f.type(), value.get(f.name()))));
    return record;
  }

  private static List<Object> list(Types.ListType type, JsonNode value) {
    List<Object> list = new ArrayList<>();
    value.forEach(element -> list.add(generic(type.elementType(), element)));
    return list;
  }

  private static Map<Object, Object> map(Types.MapType type, JsonNode value) {
    Map<Object, Object> map = new HashMap<>();
    value.fieldNames().forEachRemaining(key ->
        map.put(generic(type.keyType(), Worker.JSON.valueToTree(key)), generic(type.valueType(), value.get(key))));
    return map;
  }

  private static Object timestamp(Type type, long ticks) {
    LocalDateTime local = type.typeId() == Type.TypeID.TIMESTAMP
        ? DateTimeUtil.timestampFromMicros(ticks)
        : DateTimeUtil.timestampFromNanos(ticks);
    return type.toString().contains("tz") ? local.atOffset(ZoneOffset.UTC) : local;
  }

  /** Undoes {@link #generic}. It also takes a default, as a schema holds it. */
  static Object text(Type type, Object value) {
    if (value == null) {
      return null;
    }
    if (type.isPrimitiveType()) {
      return primitiveText(type, value);
    }
    if (value instanceof List<?> list) {
      return list.stream().map(element -> text(type.asListType().elementType(), element)).toList();
    }
    Map<Object, Object> members = new HashMap<>();
    if (value instanceof Record record) {
      type.asStructType().fields().forEach(f -> members.put(f.name(), text(f.type(), record.getField(f.name()))));
    } else {
      Types.MapType map = type.asMapType();
      ((Map<?, ?>) value).forEach((k, v) -> members.put(text(map.keyType(), k), text(map.valueType(), v)));
    }
    return members;
  }

  private static String primitiveText(Type type, Object value) {
    if (value instanceof OffsetDateTime instant) {
      return primitiveText(type, instant.withOffsetSameInstant(ZoneOffset.UTC).toLocalDateTime());
    } else if (value instanceof LocalDateTime local) {
      boolean micros = type.typeId() == Type.TypeID.TIMESTAMP;
      return Long.toString(micros ? DateTimeUtil.microsFromTimestamp(local) : DateTimeUtil.nanosFromTimestamp(local));
    } else if (value instanceof LocalDate date) {
      return Long.toString(date.toEpochDay());
    } else if (value instanceof LocalTime time) {
      return Long.toString(DateTimeUtil.microsFromTime(time));
    } else if (value instanceof Float || value instanceof Double) {
      return Long.toHexString(Double.doubleToLongBits(((Number) value).doubleValue()));
    } else if (value instanceof BigDecimal decimal) {
      return decimal.setScale(((Types.DecimalType) type).scale()).unscaledValue().toString();
    } else if (value instanceof UUID uuid) {
      return HEX.formatHex(UUIDUtil.convert(uuid));
    } else if (value instanceof ByteBuffer buffer) {
      return HEX.formatHex(ByteBuffers.toByteArray(buffer));
    } else if (value instanceof byte[] bytes) {
      return HEX.formatHex(bytes);
    }
    return value.toString();
  }
}
