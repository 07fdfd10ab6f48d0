# PyIceberg, Spark and Iceberg's Java library read what the library writes, and it works on what they write.
source sparkserver/start.sh

# iceberg_java VERSION compiles the worker against that version, and prints its class path.
iceberg_java() {
  local jars=$CACHE/iceberg-$1 classes=$WORK/iceberg-$1
  command -v javac >/dev/null || apt_install default-jdk-headless >&2 || return
  if [[ ! -d $jars ]]; then
    command -v mvn >/dev/null || apt_install maven >&2 || return
    mvn -q -B -f interop/java/pom.xml -Diceberg.version="$1" dependency:copy-dependencies \
      -DoutputDirectory="$WORK/jars" >&2 && mv "$WORK/jars" "$jars" || return
  fi
  javac -J-XX:TieredStopAtLevel=1 -proc:none -cp "$jars/*" -d "$classes" interop/java/*.java >&2 || return
  echo "$classes:$jars/*"
}

ICEBERG_OLDER=$(iceberg_java 1.8.1)
ICEBERG_NEWER=$(iceberg_java 1.12.0)
MEDALLION_PYTHON=$(python_env pyiceberg 'pyiceberg[sql-sqlite,pyarrow,pyiceberg-core]==0.12.0' duckdb==2.0.1)
export ICEBERG_OLDER ICEBERG_NEWER MEDALLION_PYTHON
start_spark "${SPARK_FOR_TESTS[@]}" --conf spark.sql.catalog.default.cache-enabled=false
go_test
