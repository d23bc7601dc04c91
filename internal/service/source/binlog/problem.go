package binlog

import (
	"errors"
	"fmt"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	driver "github.com/go-sql-driver/mysql"
)

// cause is the kind of a problem, and its label in the metrics.
type cause string

const (
	causeUnreachable  cause = "unreachable"
	causePrivilege    cause = "privilege"
	causeFormat       cause = "binlog_format"
	causePurged       cause = "purged"
	causeOtherServer  cause = "other_server"
	causeServerID     cause = "server_id"
	causeUnreadable   cause = "unreadable"
	causeUncommitted  cause = "uncommitted"
	causeRedis        cause = "redis"
	causePositionFile cause = "position_file"
	causeTruncate     cause = "truncate"
	causeColumns      cause = "columns"
	causeRowImage     cause = "row_image"
	causeXA           cause = "xa"
)

var causes = []cause{
	causeUnreachable, causePrivilege, causeFormat, causePurged, causeOtherServer, causeServerID, causeUnreadable,
	causeUncommitted, causeRedis, causePositionFile, causeTruncate, causeColumns, causeRowImage, causeXA,
}

const (
	// In this order, so that no change falls between the two.
	mendLostPlace = "remove the position file to follow from the present, then clear the followed keys from Redis"
	mendPrivilege = "the DSN's user needs its password, REPLICATION SLAVE and REPLICATION CLIENT on *.*, and SELECT on the followed tables"

	mariadbSameServerID = 4052 // ER_SLAVE_SAME_ID
)

// problem is an error with its cause.
type problem struct {
	error
	cause cause
}

func (p *problem) Unwrap() error { return p.error }

func problemf(c cause, format string, args ...any) *problem {
	return &problem{fmt.Errorf(format, args...), c}
}

// diagnose gives a cause and a mend to an error from the database.
func diagnose(err error) *problem {
	if known, ok := errors.AsType[*problem](err); ok {
		return known
	}
	if event, ok := errors.AsType[*replication.EventError](err); ok {
		// Its own text quotes the row.
		return problemf(causeUnreadable, "the %v that ends at offset %d cannot be decoded: %s", event.Header.EventType, event.Header.LogPos, mendLostPlace)
	}
	switch errorCode(err) {
	case mysql.ER_ACCESS_DENIED_ERROR, mysql.ER_DBACCESS_DENIED_ERROR, mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR,
		mysql.ER_TABLEACCESS_DENIED_ERROR, mysql.ER_COLUMNACCESS_DENIED_ERROR, mysql.ER_ACCESS_DENIED_NO_PASSWORD_ERROR:
		return problemf(causePrivilege, "%w: %s", err, mendPrivilege)
	case mariadbSameServerID:
		return problemf(causeServerID, "another follower or replica has the same server_id: give each its own, or leave server_id unset")
	case mysql.ER_MASTER_FATAL_ERROR_READING_BINLOG:
		return problemf(causePurged, "the binlog to resume from is purged or damaged (%w): %s", err, mendLostPlace)
	}
	return problemf(causeUnreachable, "reading from the database: %w", err)
}

// errorCode returns the server's number for an error from either client library, or 0.
func errorCode(err error) uint16 {
	if fromQuery, ok := errors.AsType[*driver.MySQLError](err); ok {
		return fromQuery.Number
	}
	if fromStream, ok := errors.AsType[*mysql.MyError](err); ok {
		return fromStream.Code
	}
	return 0
}
