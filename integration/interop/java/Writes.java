import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.iceberg.AppendFiles;
import org.apache.iceberg.DataFile;
import org.apache.iceberg.DataFiles;
import org.apache.iceberg.DeleteFile;
import org.apache.iceberg.FileContent;
import org.apache.iceberg.FileFormat;
import org.apache.iceberg.FileScanTask;
import org.apache.iceberg.HasTableOperations;
import org.apache.iceberg.MetadataColumns;
import org.apache.iceberg.MetricsConfig;
import org.apache.iceberg.PartitionKey;
import org.apache.iceberg.RowDelta;
import org.apache.iceberg.Schema;
import org.apache.iceberg.Table;
import org.apache.iceberg.TableProperties;
import org.apache.iceberg.common.DynMethods;
import org.apache.iceberg.data.BaseDeleteLoader;
import org.apache.iceberg.data.InternalRecordWrapper;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.data.parquet.GenericParquetReaders;
import org.apache.iceberg.data.parquet.GenericParquetWriter;
import org.apache.iceberg.deletes.BaseDVFileWriter;
import org.apache.iceberg.deletes.EqualityDeleteWriter;
import org.apache.iceberg.deletes.PositionDelete;
import org.apache.iceberg.deletes.PositionDeleteIndex;
import org.apache.iceberg.deletes.PositionDeleteWriter;
import org.apache.iceberg.io.CloseableIterable;
import org.apache.iceberg.io.DataWriter;
import org.apache.iceberg.io.InputFile;
import org.apache.iceberg.io.OutputFile;
import org.apache.iceberg.io.OutputFileFactory;
import org.apache.iceberg.mapping.NameMappingParser;
import org.apache.iceberg.parquet.Parquet;
import org.apache.iceberg.parquet.ParquetUtil;
import org.apache.iceberg.parquet.ParquetValueWriter;
import org.apache.iceberg.types.Types;
import org.apache.iceberg.util.StructLikeWrapper;
import org.apache.parquet.schema.MessageType;

/** The requests that add data files and delete files. */
final class Writes {
  private Writes() {}

  static void append(Table table, JsonNode request) throws IOException {
    AppendFiles append = table.newAppend();
    dataFiles(table, request.get("rows")).forEach(append::appendFile);
    append.commit();
  }

  /** Adds a Parquet file that has no field ids. */
  static void migrate(Table table, JsonNode request) {
    InputFile file = table.io().newInputFile(request.get("path").asText());
    var mapping = NameMappingParser.fromJson(table.properties().get(TableProperties.DEFAULT_NAME_MAPPING));
    var metrics = ParquetUtil.fileMetrics(file, MetricsConfig.forTable(table), mapping);
    table.newAppend()
        .appendFile(DataFiles.builder(table.spec()).withInputFile(file).withMetrics(metrics).build())
        .commit();
  }

  /** Deletes the rows with a value in a column, in every partition, and adds rows in the same commit. */
  static void deleteEqual(Table table, JsonNode request) throws IOException {
    Schema key = table.schema().select(request.get("column").asText());
    RowDelta delta = table.newRowDelta();
    for (List<FileScanTask> partition : byPartition(table)) {
      EqualityDeleteWriter<Record> writer = deleteFile(table, partition.get(0))
          .rowSchema(key)
          .equalityFieldIds(key.columns().get(0).fieldId())
          .createWriterFunc(stored -> writer(key, stored))
          .buildEqualityWriter();
      try (writer) {
        request.get("keys").forEach(row -> writer.write(Values.record(key.asStruct(), row)));
      }
      delta.addDeletes(writer.toDeleteFile());
    }
    dataFiles(table, request.path("rows")).forEach(delta::addRows);
    delta.commit();
  }

  /** Deletes rows by position: with vectors in format 3, and before it with a file for each partition. */
  static void deletePositions(Table table, JsonNode request) throws IOException {
    Set<Long> ids = Set.of(Worker.JSON.treeToValue(request.get("ids"), Long[].class));
    RowDelta delta = table.newRowDelta().validateFromSnapshot(table.currentSnapshot().snapshotId());
    if (((HasTableOperations) table).operations().current().formatVersion() >= 3) {
      addVectors(table, ids, delta);
    } else {
      for (List<FileScanTask> partition : byPartition(table)) {
        addPositions(table, partition, ids, delta);
      }
    }
    delta.commit();
  }

  private static void addPositions(Table table, List<FileScanTask> partition, Set<Long> ids, RowDelta delta)
      throws IOException {
    List<PositionDelete<Record>> deletes = new ArrayList<>();
    for (FileScanTask task : partition) {
      for (long position : positions(table, task, ids)) {
        deletes.add(PositionDelete.<Record>create().set(task.file().location(), position));
      }
    }
    if (deletes.isEmpty()) {
      return;
    }
    PositionDeleteWriter<Record> writer = deleteFile(table, partition.get(0)).buildPositionWriter();
    try (writer) {
      deletes.forEach(writer::write);
    }
    delta.addDeletes(writer.toDeleteFile());
  }

  private static void addVectors(Table table, Set<Long> ids, RowDelta delta) throws IOException {
    Map<String, FileScanTask> tasks = new LinkedHashMap<>();
    tasks(table).forEach(task -> tasks.put(task.file().location(), task));
    OutputFileFactory files = OutputFileFactory.builderFor(table, 0, 0).format(FileFormat.PUFFIN).build();
    BaseDVFileWriter writer = new BaseDVFileWriter(files, path -> deletedBefore(table, tasks.get(path)));
    try (writer) {
      for (FileScanTask task : tasks.values()) {
        for (long position : positions(table, task, ids)) {
          writer.delete(task.file().location(), position, task.spec(), task.partition());
        }
      }
    }
    writer.result().deleteFiles().forEach(delta::addDeletes);
    for (DeleteFile replaced : writer.result().rewrittenDeleteFiles()) {
      delta.removeDeletes(replaced);
    }
  }

  private static PositionDeleteIndex deletedBefore(Table table, FileScanTask task) {
    List<DeleteFile> files = task.deletes().stream().filter(f -> f.content() == FileContent.POSITION_DELETES).toList();
    BaseDeleteLoader loader = new BaseDeleteLoader(file -> table.io().newInputFile(file));
    return files.isEmpty() ? null : loader.loadPositionDeletes(files, task.file().location());
  }

  private static List<Long> positions(Table table, FileScanTask task, Set<Long> ids) throws IOException {
    Types.NestedField id = table.schema().findField("id");
    Schema wanted = new Schema(id, MetadataColumns.ROW_POSITION);
    List<Long> positions = new ArrayList<>();
    try (CloseableIterable<Record> rows = Parquet.read(table.io().newInputFile(task.file()))
        .project(wanted)
        .createReaderFunc(stored -> GenericParquetReaders.buildReader(wanted, stored))
        .build()) {
      for (Record row : rows) {
        if (ids.contains(row.get(0, Long.class))) {
          positions.add(row.get(1, Long.class));
        }
      }
    }
    return positions;
  }

  /** Returns the table's files in the order of their paths, which is that of a file of position deletes. */
  static List<FileScanTask> tasks(Table table) throws IOException {
    List<FileScanTask> tasks = new ArrayList<>();
    try (CloseableIterable<FileScanTask> planned = table.newScan().planFiles()) {
      planned.forEach(tasks::add);
    }
    tasks.sort(Comparator.comparing(task -> task.file().location()));
    return tasks;
  }

  private static Iterable<List<FileScanTask>> byPartition(Table table) throws IOException {
    Map<Object, List<FileScanTask>> partitions = new LinkedHashMap<>();
    for (FileScanTask task : tasks(table)) {
      Object values = StructLikeWrapper.forType(task.spec().partitionType()).set(task.partition());
      partitions.computeIfAbsent(List.of(task.spec().specId(), values), key -> new ArrayList<>()).add(task);
    }
    return partitions.values();
  }

  private static List<DataFile> dataFiles(Table table, JsonNode rows) throws IOException {
    Schema schema = table.schema();
    Map<PartitionKey, List<Record>> partitions = new LinkedHashMap<>();
    for (JsonNode row : rows) {
      Record record = Values.record(schema.asStruct(), row);
      PartitionKey key = new PartitionKey(table.spec(), schema);
      key.partition(new InternalRecordWrapper(schema.asStruct()).wrap(record));
      partitions.computeIfAbsent(key, k -> new ArrayList<>()).add(record);
    }
    List<DataFile> files = new ArrayList<>();
    for (var partition : partitions.entrySet()) {
      DataWriter<Record> writer = Parquet.writeData(newFile(table))
          .forTable(table)
          .withPartition(partition.getKey())
          .createWriterFunc(stored -> writer(schema, stored))
          .build();
      try (writer) {
        partition.getValue().forEach(writer::write);
      }
      files.add(writer.toDataFile());
    }
    return files;
  }

  private static Parquet.DeleteWriteBuilder deleteFile(Table table, FileScanTask beside) {
    return Parquet.writeDeletes(newFile(table)).withSpec(beside.spec()).withPartition(beside.partition());
  }

  private static OutputFile newFile(Table table) {
    return OutputFileFactory.builderFor(table, 0, 0).build().newOutputFile().encryptingOutputFile();
  }

  /** The versions differ in how a writer is made. */
  private static ParquetValueWriter<?> writer(Schema schema, MessageType stored) {
    var create = DynMethods.builder("create")
        .impl(GenericParquetWriter.class, Schema.class, MessageType.class)
        .orNoop()
        .build();
    if (!create.isNoop()) {
      return create.invoke(null, schema, stored);
    }
    return DynMethods.builder("buildWriter").impl(GenericParquetWriter.class, MessageType.class).build()
        .invoke(null, stored);
  }
}
