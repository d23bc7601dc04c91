package binlog

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
)

// binlogTypes says how the binlog describes each SQL type.
var binlogTypes = invert(map[byte]string{
	mysql.MYSQL_TYPE_TINY:       "tinyint bool boolean",
	mysql.MYSQL_TYPE_SHORT:      "smallint",
	mysql.MYSQL_TYPE_INT24:      "mediumint",
	mysql.MYSQL_TYPE_LONG:       "int integer",
	mysql.MYSQL_TYPE_LONGLONG:   "bigint",
	mysql.MYSQL_TYPE_NEWDECIMAL: "decimal numeric dec",
	mysql.MYSQL_TYPE_FLOAT:      "float",
	mysql.MYSQL_TYPE_DOUBLE:     "double",
	mysql.MYSQL_TYPE_BIT:        "bit",
	mysql.MYSQL_TYPE_YEAR:       "year",
	mysql.MYSQL_TYPE_DATE:       "date",
	mysql.MYSQL_TYPE_TIME2:      "time",
	mysql.MYSQL_TYPE_DATETIME2:  "datetime",
	mysql.MYSQL_TYPE_TIMESTAMP2: "timestamp",
	mysql.MYSQL_TYPE_STRING:     "char binary enum set uuid inet4 inet6",
	mysql.MYSQL_TYPE_VARCHAR:    "varchar varbinary",
	mysql.MYSQL_TYPE_BLOB:       "tinytext text mediumtext longtext tinyblob blob mediumblob longblob json",
})

// storedAs maps the other forms of a type to the one above.
var storedAs = map[byte]byte{
	mysql.MYSQL_TYPE_TIME:      mysql.MYSQL_TYPE_TIME2,
	mysql.MYSQL_TYPE_DATETIME:  mysql.MYSQL_TYPE_DATETIME2,
	mysql.MYSQL_TYPE_TIMESTAMP: mysql.MYSQL_TYPE_TIMESTAMP2,
	mysql.MYSQL_TYPE_JSON:      mysql.MYSQL_TYPE_BLOB,
}

func invert(names map[byte]string) map[string]byte {
	types := map[string]byte{}
	for code, list := range names {
		for name := range strings.FieldsSeq(list) {
			types[name] = code
		}
	}
	return types
}

// matches reports whether the binlog's type is one that this column could have.
func (c *column) matches(binlogType byte) bool {
	want, known := binlogTypes[c.Type]
	return !known || binlogType == want || storedAs[binlogType] == want
}

func (c *column) suitsKeys() bool {
	_, known := binlogTypes[c.Type]
	return known && c.Type != "json"
}

// loggedColumns reads the columns from an event that has them all, as with binlog_row_metadata=FULL. Only the type
// names of MariaDB's UUID and INET columns, which it logs as BINARY, come from the known columns.
func loggedColumns(event *replication.TableMapEvent, known []column) []column {
	const binaryCollation = 63
	collations, enums, sets := event.CollationMap(), event.EnumStrValueMap(), event.SetStrValueMap()
	columns := make([]column, event.ColumnCount)
	for i, name := range event.ColumnNameString() {
		c := column{Name: name, Type: "bigint"} // the library decodes numbers and dates fully, so any such type will do
		switch code := event.ColumnType[i]; {
		case event.IsEnumColumn(i):
			c.Type, c.Labels = "enum", enums[i]
		case event.IsSetColumn(i):
			c.Type, c.Labels = "set", sets[i]
		case code == mysql.MYSQL_TYPE_JSON, code == mysql.MYSQL_TYPE_GEOMETRY, code == mysql.MYSQL_TYPE_VECTOR:
			c.Type = ""
		case code == mysql.MYSQL_TYPE_BIT:
			c.Type = "bit"
		case code == mysql.MYSQL_TYPE_STRING && collations[i] == binaryCollation:
			c.Type = "binary"
			if at := indexOf(known, name); at >= 0 && known[at].isPadded() {
				c.Type = known[at].Type
			}
		case collations[i] == binaryCollation:
			c.Type = "varbinary"
		case event.IsCharacterColumn(i):
			c.Type = "varchar"
		}
		columns[i] = c
	}
	return columns
}

// isPadded reports whether values have a fixed width, whose trailing zero bytes the binlog leaves out.
func (c *column) isPadded() bool {
	return c.Type == "binary" || c.Type == "uuid" || c.Type == "inet4" || c.Type == "inet6"
}

// field is a column as one table map lays it out.
type field struct {
	column
	index   int
	width   int // bytes of a padded value
	charset charset
}

// appendValue spells a value as SELECT does. The library hands it over untyped.
func (f *field) appendValue(dst []byte, value any) ([]byte, error) {
	switch v := value.(type) {
	case int8:
		return f.appendInteger(dst, int64(v), 8), nil
	case int16:
		return f.appendInteger(dst, int64(v), 16), nil
	case int32:
		if f.Type == "mediumint" {
			return f.appendInteger(dst, int64(v), 24), nil
		}
		return f.appendInteger(dst, int64(v), 32), nil
	case int64:
		if f.Type == "enum" || f.Type == "set" {
			return f.appendLabels(dst, uint64(v))
		}
		return f.appendInteger(dst, v, 64), nil
	case int, uint8, uint16, uint32, uint64:
		return fmt.Append(dst, v), nil
	case float32:
		return strconv.AppendFloat(dst, float64(v), 'f', -1, 32), nil
	case float64:
		return strconv.AppendFloat(dst, v, 'f', -1, 64), nil
	case string:
		return f.appendBytes(dst, []byte(v))
	case []byte:
		return f.appendBytes(dst, v)
	}
	return nil, fmt.Errorf("a value of type %T cannot be part of a key", value)
}

// appendInteger undoes the library's reading of every integer as signed where the binlog does not say.
func (f *field) appendInteger(dst []byte, value int64, bits int) []byte {
	if f.Unsigned || f.Type == "bit" {
		return strconv.AppendUint(dst, uint64(value)<<(64-bits)>>(64-bits), 10)
	}
	return strconv.AppendInt(dst, value, 10)
}

var errLabel = errors.New("it holds an ENUM or SET member that is not known")

func (f *field) appendLabels(dst []byte, value uint64) (_ []byte, err error) {
	var chosen []string
	switch count := uint64(len(f.Labels)); {
	case f.Type == "enum" && value > count, f.Type == "set" && value>>count != 0:
		return nil, errLabel
	case f.Type == "enum" && value > 0: // 0 is the empty string of a rejected value
		chosen = f.Labels[value-1 : value]
	case f.Type == "set":
		for i, label := range f.Labels {
			if value>>i&1 == 1 {
				chosen = append(chosen, label)
			}
		}
	}
	for i := 0; i < len(chosen) && err == nil; i++ {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst, err = f.charset.appendText(dst, []byte(chosen[i]))
	}
	return dst, err
}

func (f *field) appendBytes(dst, value []byte) ([]byte, error) {
	if f.isPadded() {
		padded := make([]byte, max(f.width, len(value)))
		copy(padded, value)
		value = padded
	}
	switch {
	case f.Type == "uuid" && len(value) == 16:
		return fmt.Appendf(dst, "%x-%x-%x-%x-%x", value[:4], value[4:6], value[6:8], value[8:10], value[10:]), nil
	case f.Type == "inet4", f.Type == "inet6":
		address, _ := netip.AddrFromSlice(value) // padded to 4 or 16 bytes above
		return address.AppendTo(dst), nil
	case strings.HasSuffix(f.Type, "binary"), strings.HasSuffix(f.Type, "blob"):
		return append(dst, value...), nil
	}
	return f.charset.appendText(dst, value)
}
