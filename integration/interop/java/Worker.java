import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.nio.charset.StandardCharsets;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.Collections;
import java.util.HashMap;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.Schema;
import org.apache.iceberg.SchemaParser;
import org.apache.iceberg.Table;
import org.apache.iceberg.TableMetadataParser;
import org.apache.iceberg.UpdateSchema;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.common.DynMethods;
import org.apache.iceberg.expressions.Expressions;
import org.apache.iceberg.expressions.Literal;
import org.apache.iceberg.expressions.Term;
import org.apache.iceberg.hadoop.HadoopFileIO;
import org.apache.iceberg.jdbc.JdbcCatalog;
import org.apache.iceberg.jdbc.JdbcClientPool;
import org.apache.iceberg.transforms.Transforms;
import org.apache.iceberg.types.Type;
import org.apache.iceberg.types.Types;

/** Does the tests' bidding in the embedded lake that its argument names: one JSON request a line, one reply a line. */
public final class Worker {
  static final ObjectMapper JSON = new ObjectMapper();
  private static final Configuration HADOOP = new Configuration(false);

  private Worker() {}

  public static void main(String[] args) throws IOException {
    HADOOP.set("fs.file.impl", "org.apache.hadoop.fs.RawLocalFileSystem"); // It writes no checksum files.
    JdbcCatalog catalog = new JdbcCatalog(null, ShortConnections::new, false);
    catalog.setConf(HADOOP);
    catalog.initialize("default", Map.of(
        "uri", "jdbc:sqlite:" + args[0] + "/catalog.db",
        "warehouse", "file://" + args[0],
        "jdbc.schema-version", "V1",
        "jdbc.busy_timeout", "10000"));

    BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line = in.readLine(); line != null; line = in.readLine()) {
      Map<String, Object> reply;
      try {
        reply = Collections.singletonMap("result", answer(catalog, JSON.readTree(line)));
      } catch (IOException | RuntimeException e) {
        StringWriter trace = new StringWriter();
        e.printStackTrace(new PrintWriter(trace));
        reply = Map.of("error", trace.toString());
      }
      System.out.writeBytes(JSON.writeValueAsBytes(reply));
      System.out.println();
    }
    System.exit(0);
  }

  /** Version 1.8 leaves a query open as it starts, after which that connection sees no one else's commits. */
  private static final class ShortConnections extends JdbcClientPool {
    ShortConnections(Map<String, String> properties) {
      super(properties.get("uri"), properties);
    }

    @Override
    public <R> R run(Action<R, Connection, SQLException> action) throws SQLException {
      try (Connection connection = newClient()) {
        return action.run(connection);
      }
    }
  }

  private static Object answer(JdbcCatalog catalog, JsonNode request) throws IOException {
    TableIdentifier name = TableIdentifier.parse(request.get("table").asText());
    String action = request.get("action").asText();
    if (action.equals("create")) {
      Map<String, String> properties = new HashMap<>();
      JsonNode given = request.get("properties");
      given.fieldNames().forEachRemaining(key -> properties.put(key, given.get(key).asText()));
      catalog.buildTable(name, schema(request)).withProperties(properties).create();
      return null;
    }
    if (action.equals("fields")) { // Given a file that it cannot parse, the catalog would retry for minutes.
      String location = request.get("metadata").asText();
      return Reads.fields("", TableMetadataParser.read(new HadoopFileIO(HADOOP), location).schema().asStruct());
    }
    Table table = catalog.loadTable(name);
    return switch (action) {
      case "rows" -> Reads.rows(table, request);
      case "mappedRows" -> Reads.mappedRows(table);
      default -> {
        change(table, action, request);
        yield null;
      }
    };
  }

  private static void change(Table table, String action, JsonNode request) throws IOException {
    String column = request.path("column").asText();
    String to = request.path("to").asText();
    switch (action) {
      case "append" -> Writes.append(table, request);
      case "migrate" -> Writes.migrate(table, request);
      case "deleteEqual" -> Writes.deleteEqual(table, request);
      case "deletePositions" -> Writes.deletePositions(table, request);
      case "addColumn" -> addColumn(table, request);
      case "rename" -> table.updateSchema().renameColumn(column, to).commit();
      case "widen" -> table.updateSchema().updateColumn(column, Types.fromPrimitiveString(to)).commit();
      case "drop" -> table.updateSchema().deleteColumn(column).commit();
      case "moveFirst" -> table.updateSchema().moveFirst(column).commit();
      case "partition" -> table.updateSpec().addField(term(request)).commit();
      case "unpartition" -> table.updateSpec().removeField(term(request)).commit();
      case "set" -> table.updateProperties().set(request.get("property").asText(), to).commit();
      case "rollBack" -> table.manageSnapshots().setCurrentSnapshot(request.get("to").asLong()).commit();
      case "rewriteManifests" -> table.rewriteManifests().clusterBy(file -> 0).commit();
      case "expire" -> table.expireSnapshots().expireOlderThan(Long.MAX_VALUE).commit();
      default -> throw new IllegalArgumentException("no such action: " + action);
    }
  }

  private static Schema schema(JsonNode request) {
    return SchemaParser.fromJson(request.get("schema"));
  }

  private static Term term(JsonNode request) {
    String transform = request.get("transform").asText();
    return Expressions.transform(request.get("column").asText(), Transforms.fromString(transform));
  }

  /** Adds the one field of the request's schema. Version 1.8 has no methods for defaults. */
  private static void addColumn(Table table, JsonNode request) {
    Types.NestedField f = schema(request).columns().get(0);
    String parent = request.path("parent").textValue();
    UpdateSchema update = table.updateSchema();
    if (!request.hasNonNull("initial")) {
      update.addColumn(parent, f.name(), f.type()).commit();
      return;
    }
    DynMethods.builder(f.isRequired() ? "addRequiredColumn" : "addColumn")
        .impl(UpdateSchema.class, String.class, String.class, Type.class, Literal.class)
        .build(update)
        .invoke(parent, f.name(), f.type(), literal(f.type(), request.get("initial")));
    update.commit();

    update = table.updateSchema();
    DynMethods.builder("updateColumnDefault")
        .impl(UpdateSchema.class, String.class, Literal.class)
        .build(update)
        .invoke(parent == null ? f.name() : parent + "." + f.name(), literal(f.type(), request.get("write")));
    update.commit();
  }

  private static Literal<?> literal(Type type, JsonNode value) {
    return Expressions.equal("any", Values.literal(type, value.asText())).literal();
  }
}
