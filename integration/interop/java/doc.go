// Package java tests the library against Iceberg's Java library, which is the
// format's reference. Both work on the same tables, and after every step each must
// find the rows of a model that uses neither. Run it with integration/run interop.
package java
