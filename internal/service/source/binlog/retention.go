package binlog

import (
	"context"
	"errors"
	"strconv"
	"strings"
)

// ErrUnchecked is wrapped by a finding of Check that is only a doubt.
var ErrUnchecked = errors.New("cannot be checked")

// checkRetention looks at Amazon RDS and Aurora, which by default purge a binlog within minutes. Their setting is in a
// table, and other servers refuse to tell an ordinary user that they have no such table.
func (s *server) checkRetention(ctx context.Context) error {
	if !strings.Contains(s.variables["basedir"], "rdsdbbin") {
		return nil
	}
	const mend = "CALL mysql.rds_set_configuration('binlog retention hours', 24)"
	rows, err := s.rows(ctx, "SELECT value FROM mysql.rds_configuration WHERE name = 'binlog retention hours'")
	if err != nil {
		return problemf(causePurged, "how long RDS keeps its binlog %w (%w): grant SELECT on mysql.rds_configuration, or make sure with %s",
			ErrUnchecked, err, mend)
	}
	if len(rows) > 0 {
		if hours, _ := strconv.Atoi(rows[0][0]); hours > 0 { // NULL counts as 0
			return nil
		}
	}
	return problemf(causePurged, "RDS keeps its binlog for 0 hours, so a short stop of Seawall would lose changes: %s", mend)
}
