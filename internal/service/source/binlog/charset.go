package binlog

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-mysql-org/go-mysql/replication"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/korean"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// The binlog holds text in its column's character set, while a key holds it as the application's connection got it.
// That is UTF-8, or else the column's own character set, so a row with legacy text has a key in each.

// charset is how a column stores text. The zero value is UTF-8.
type charset struct {
	encoding encoding.Encoding
	sole     bool // no application sees another spelling than the decoded one
}

var (
	utf16BE = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	// The library's tables for big5, gb2312, sjis, ujis and eucjpms differ from the server's, and would give wrong keys.
	charsets = map[string]charset{
		"latin1": {encoding: charmap.Windows1252}, "latin2": {encoding: charmap.ISO8859_2},
		"latin5": {encoding: charmap.ISO8859_9}, "latin7": {encoding: charmap.ISO8859_13},
		"cp1250": {encoding: charmap.Windows1250}, "cp1251": {encoding: charmap.Windows1251},
		"cp1256": {encoding: charmap.Windows1256}, "cp1257": {encoding: charmap.Windows1257},
		"koi8r": {encoding: charmap.KOI8R}, "euckr": {encoding: korean.EUCKR},
		"gbk": {encoding: simplifiedchinese.GBK}, "cp932": {encoding: japanese.ShiftJIS},
		// No connection can use these.
		"ucs2": {utf16BE, true}, "utf16": {utf16BE, true},
		"utf16le": {unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), true},
		"utf32":   {utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM), true},
	}
	asStored = charset{encoding.Nop, true}

	errEncoding = errors.New("it holds text that cannot be converted to UTF-8: convert the column to utf8mb4")
)

// isLegacy reports whether an application may see the text either converted or as stored.
func (c charset) isLegacy() bool { return c.encoding != nil && !c.sole }

func (c charset) appendText(dst, text []byte) ([]byte, error) {
	if c.encoding != nil {
		// A decoder writes U+FFFD for what it does not know, which only Unicode can mean.
		decoded, err := c.encoding.NewDecoder().Bytes(text)
		if err == nil && (c.sole || !bytes.Contains(decoded, []byte("\ufffd"))) {
			return append(dst, decoded...), nil
		}
	}
	if !utf8.Valid(text) {
		return nil, errEncoding
	}
	return append(dst, text...), nil
}

// charsetsOf returns the character set of each column: the one in the event, or else the column's present one.
func (s *server) charsetsOf(ctx context.Context, name tableName, shape *replication.TableMapEvent, columns []column) ([]charset, error) {
	present, err := s.pairs(ctx, `SELECT COLUMN_NAME, CHARACTER_SET_NAME FROM information_schema.COLUMNS
		WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ?`, name.schema, name.name)
	if err != nil {
		return nil, err
	}
	if s.collations == nil {
		collations, err := s.pairs(ctx, "SELECT ID, CHARACTER_SET_NAME FROM information_schema.COLLATIONS")
		if err != nil {
			return nil, err
		}
		s.collations = collations
	}
	texts, labels := shape.CollationMap(), shape.EnumSetCollationMap()
	found := make([]charset, len(columns))
	for i, c := range columns {
		if c.Labels != nil && len(labels) == 0 {
			continue // these labels were read as SQL, and so are UTF-8
		}
		logged := s.collations[strconv.FormatUint(cmp.Or(texts[i], labels[i]), 10)]
		found[i] = charsets[cmp.Or(logged, present[strings.ToLower(c.Name)])]
	}
	return found, nil
}
