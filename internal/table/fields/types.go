package fields

import "github.com/apache/arrow-go/v18/arrow"

// Retyped returns a nested type that has others in the place of its own Fields.
func Retyped(like arrow.DataType, within []arrow.Field) arrow.DataType {
	switch like := like.(type) {
	case *arrow.StructType:
		return arrow.StructOf(within...)
	case *arrow.MapType:
		entry := within[0].Type.(*arrow.StructType)
		return arrow.MapOfFields(entry.Field(0), entry.Field(1))
	case *arrow.LargeListType:
		return arrow.LargeListOfField(within[0])
	case *arrow.FixedSizeListType:
		return arrow.FixedSizeListOfField(like.Len(), within[0])
	}
	return arrow.ListOfField(within[0])
}
