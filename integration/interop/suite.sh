# PyIceberg and Spark read what the library writes, and it works on what they write.
source sparkserver/start.sh

MEDALLION_PYTHON=$(python_env pyiceberg 'pyiceberg[sql-sqlite,pyarrow,pyiceberg-core]==0.12.0' duckdb==2.0.1)
export MEDALLION_PYTHON
start_spark "${SPARK_FOR_TESTS[@]}" --conf spark.sql.catalog.default.cache-enabled=false
go_test
