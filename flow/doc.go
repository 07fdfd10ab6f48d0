// Package flow makes a pipeline of a list of tables. Each is declared once, with its name,
// its struct, its inputs and how it is made:
//
//	func main() { flow.Main(declare) }
//
//	func declare() flow.Config {
//		return flow.Config{Tables: []flow.Table{
//			flow.Files("bronze.orders", "orders"),
//			flow.Merge[Order]("silver.orders", "bronze.orders", merge.Config{Key: []string{"id"}}),
//			flow.Rollup[Sales]("gold.sales", "silver.orders", flow.Aggregates{"total": derive.Sum("amount")}),
//		}}
//	}
//
// A flow creates the tables and lets them follow their structs, names their checkpoints and
// readers, runs each after its inputs, and adds dead letters and maintenance. It records its
// runs and its graph in the lake. [Options] replace the defaults of one table.
//
// [Main] is a whole program. A service calls [Open], and then [Flow.Run] or [Flow.RunEvery].
//
// The package does nothing that the others' public API cannot, so a table can leave a flow
// and be wired by hand.
package flow
