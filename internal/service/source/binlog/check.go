package binlog

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/replication"

	"seawall/conf"
)

// Check returns all that would stop the follower or make it miss changes, as far as can be told beforehand.
// It changes nothing, and does not disturb a follower that is running.
func Check(ctx context.Context, config *conf.Binlog) []error {
	source, err := newSource(config, defaultTiming)
	if err != nil {
		return []error{err}
	}
	saved, err := loadCheckpoint(config.PositionFile)
	found := []error{err, checkWritable(config.PositionFile)}
	for _, err := range checkServer(ctx, source, saved) {
		if err != nil {
			found = append(found, diagnose(err))
		}
	}
	return slices.DeleteFunc(found, func(err error) bool { return err == nil })
}

func checkWritable(path string) error {
	draft, err := createDraft(path)
	if err != nil {
		return unwritable(path, err)
	}
	return errors.Join(draft.Close(), os.Remove(draft.Name()))
}

func checkServer(ctx context.Context, source *source, saved *checkpoint) []error {
	s, err := source.connect(ctx)
	if err != nil {
		return []error{err}
	}
	defer s.close()
	found := []error{s.checkFormat(), s.checkRetention(ctx)}
	for _, t := range s.tables {
		found = append(found, s.checkTable(ctx, t)...)
	}
	if s.variables["log_bin"] != "ON" {
		return found
	}
	status, err := s.logStatus(ctx)
	if err != nil {
		return append(found, err)
	}
	unlogged, err := s.unlogged(ctx)
	found = append(found, err)
	for _, p := range unlogged {
		found = append(found, p)
	}
	if saved == nil {
		saved = &checkpoint{Server: s.identity(), position: status.end}
	}
	return append(found, s.checkStream(ctx, saved))
}

// checkStream reads as far as the header of the checkpoint's file.
func (s *server) checkStream(ctx context.Context, from *checkpoint) error {
	if err := s.checkIdentity(from); err != nil {
		return err
	}
	events, err := s.openStream(ctx, from.position, 0, nil)
	if err != nil {
		return err
	}
	defer events.close()
	for {
		event, err := events.GetEvent(ctx)
		if err != nil {
			return err
		}
		if event.Header.EventType == replication.FORMAT_DESCRIPTION_EVENT {
			return checkCreated(from, event)
		}
	}
}

func (s *server) checkTable(ctx context.Context, t *table) []error {
	columns, err := s.columns(ctx, t.tableName)
	if err != nil || columns == nil { // a missing table is among the unlogged
		return []error{err}
	}
	makers, problems := t.keyMakers(columns)
	found := []error{s.checkRowImage(ctx, t, makers), s.checkDefinition(ctx, t)}
	for _, p := range problems {
		found = append(found, p)
	}
	return found
}

// checkRowImage finds a key column that binlog_row_image leaves out of the old row.
func (s *server) checkRowImage(ctx context.Context, t *table, makers []keyMaker) error {
	image := s.variables["binlog_row_image"]
	if strings.HasPrefix(image, "FULL") {
		return nil
	}
	primary, err := s.rows(ctx, "SHOW COLUMNS FROM "+t.quoted()+" WHERE `Key` = 'PRI'")
	if err != nil || len(primary) == 0 { // without a primary key, the whole row is logged
		return err
	}
	for _, maker := range makers {
		for _, f := range maker.fields {
			isBlob := strings.HasSuffix(f.Type, "blob") || strings.HasSuffix(f.Type, "text")
			inPrimary := slices.ContainsFunc(primary, func(row []string) bool { return row[0] == f.Name })
			if !inPrimary && (image == "MINIMAL" || isBlob) {
				return problemf(causeRowImage, "binlog_row_image=%s leaves out column %s of %s, which %q needs: set binlog_row_image=FULL",
					image, f.Name, t, maker.Template)
			}
		}
	}
	return nil
}

// checkDefinition finds what in a table hides its changes from the follower.
func (s *server) checkDefinition(ctx context.Context, t *table) error {
	rows, err := s.rows(ctx, "SHOW CREATE TABLE "+t.quoted())
	if err != nil {
		return err
	}
	logsCascades := s.variables["innodb_native_foreign_keys"] == "OFF" // the default from MySQL 9.6
	definition := lex(rows[0][1])
	for len(definition) > 0 && !definition[0].is("(") {
		definition = definition[1:]
	}
	for rest := definition.takeGroup(); len(rest) > 0; rest = rest[1:] {
		switch clause := rest; {
		case clause.take("COMPRESSED"):
			return problemf(causeUnreadable, "%s has a COMPRESSED column, whose rows cannot be decoded: use page compression instead", t)
		case !logsCascades && clause.take("ON") && clause.takeOne("DELETE", "UPDATE") && clause.takeOne("CASCADE", "SET"):
			return problemf(causeFormat, "a foreign key of %s cascades, and rows changed that way may not reach the binlog: "+
				"change them explicitly, or give their keys a short TTL", t)
		}
	}
	return nil
}
