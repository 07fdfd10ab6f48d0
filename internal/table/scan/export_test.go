package scan

// For the fuzz target, which imports packages that import this one.
var (
	DecodeRuns       = decodeRuns
	ReadNotes        = readNotes
	WithAvroMetadata = withAvroMetadata
)
