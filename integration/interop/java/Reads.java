import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.iceberg.FileScanTask;
import org.apache.iceberg.Schema;
import org.apache.iceberg.Table;
import org.apache.iceberg.TableProperties;
import org.apache.iceberg.data.IcebergGenerics;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.data.parquet.GenericParquetReaders;
import org.apache.iceberg.expressions.Expression;
import org.apache.iceberg.expressions.Expressions;
import org.apache.iceberg.io.CloseableIterable;
import org.apache.iceberg.mapping.NameMappingParser;
import org.apache.iceberg.parquet.Parquet;
import org.apache.iceberg.types.Type;
import org.apache.iceberg.types.Types;

/** The requests that change nothing. */
final class Reads {
  private Reads() {}

  /** Returns the rows that a filter selects, or those of an earlier time, or else all. */
  static List<Object> rows(Table table, JsonNode request) throws IOException {
    IcebergGenerics.ScanBuilder scan = IcebergGenerics.read(table);
    if (request.has("filter")) {
      scan = scan.where(filter(table.schema(), request.get("filter")));
    }
    if (request.has("asOf")) {
      scan = scan.asOfTime(request.get("asOf").asLong());
    }
    return collect(scan.build());
  }

  /** Reads by the name mapping, as engines do and IcebergGenerics does not. It applies no deletes. */
  static List<Object> mappedRows(Table table) throws IOException {
    List<Object> rows = new ArrayList<>();
    for (FileScanTask task : Writes.tasks(table)) {
      rows.addAll(collect(Parquet.read(table.io().newInputFile(task.file()))
          .project(table.schema())
          .withNameMapping(NameMappingParser.fromJson(table.properties().get(TableProperties.DEFAULT_NAME_MAPPING)))
          .createReaderFunc(stored -> GenericParquetReaders.buildReader(table.schema(), stored))
          .build()));
    }
    return rows;
  }

  private static List<Object> collect(CloseableIterable<Record> records) throws IOException {
    List<Object> rows = new ArrayList<>();
    try (records) {
      for (Record record : records) {
        Map<?, ?> row = (Map<?, ?>) Values.text(record.struct(), record);
        row.remove("_pos"); // It is there if deletes needed it.
        rows.add(row);
      }
    }
    return rows;
  }

  private static Expression filter(Schema schema, JsonNode filter) {
    String column = filter.get("column").asText();
    Type type = schema.findType(column);
    List<Object> values = new ArrayList<>();
    filter.path("values").forEach(value -> values.add(Values.literal(type, value.asText())));

    // Java orders NULL and NaN among the values, and leaves it to engines to drop them.
    Expression ordered = Expressions.notNull(column);
    if (type.typeId() == Type.TypeID.FLOAT || type.typeId() == Type.TypeID.DOUBLE) {
      ordered = Expressions.and(ordered, Expressions.notNaN(column));
    }
    return switch (filter.get("op").asText()) {
      case "null" -> Expressions.isNull(column);
      case "nan" -> Expressions.isNaN(column);
      case "in" -> Expressions.and(ordered, Expressions.in(column, values));
      case "!=" -> Expressions.and(ordered, Expressions.notEqual(column, values.get(0)));
      case "<" -> Expressions.and(ordered, Expressions.lessThan(column, values.get(0)));
      case ">=" -> Expressions.and(ordered, Expressions.greaterThanOrEqual(column, values.get(0)));
      default -> throw new IllegalArgumentException("no such filter: " + filter);
    };
  }

  /** Describes each field, at any depth, in a line. */
  static List<String> fields(String prefix, Type.NestedType parent) {
    List<String> lines = new ArrayList<>();
    for (Types.NestedField f : parent.fields()) {
      Type type = f.type();
      String name = type.isPrimitiveType() ? type.toString() : type.typeId().name().toLowerCase();
      lines.add(String.format("%s%s %s required=%s initial=%s write=%s", prefix, f.name(), name, f.isRequired(),
          Values.text(type, f.initialDefault()), Values.text(type, f.writeDefault())));
      if (type.isNestedType()) {
        lines.addAll(fields(prefix + f.name() + ".", type.asNestedType()));
      }
    }
    return lines;
  }
}
