// Package warm fills the cache from a query or a file, before traffic has to.
package warm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"seawall/conf"
	"seawall/internal/base/keytemplate"
	"seawall/internal/service/source/table"
)

// Command is seawall warm.
type Command struct {
	Key   string `required:"" placeholder:"TEMPLATE" help:"Each row's key, such as product:{id}. Write {{ and }} for literal braces."`
	Value string `placeholder:"COLUMN" help:"The column that holds the value. Without it the value is the row as JSON."`

	File     string   `placeholder:"FILE" help:"A table with a header, or JSON Lines; - is standard input."`
	Format   string   `enum:"auto,csv,jsonl,mysql,postgres" default:"auto" help:"The file's format: csv, jsonl, mysql (mysql -B, INTO OUTFILE), postgres (COPY's text), or auto to go by its name."`
	Encoding string   `default:"utf-8" placeholder:"NAME" help:"The file's encoding, such as gbk, if it is not UTF-8."`
	Text     []string `placeholder:"COLUMN" help:"Columns of the file that are text whatever they look like, such as postcodes."`
	Verbatim bool     `help:"Keep the spaces around unquoted CSV fields."`

	Query   string      `placeholder:"SQL" help:"A query on MySQL, MariaDB or PostgreSQL."`
	DSN     conf.Secret `name:"dsn" env:"SEAWALL_WARM_DSN" placeholder:"URL" help:"The query's database. Other users can see a flag: prefer the variable or --dsn-file."`
	DSNFile string      `name:"dsn-file" placeholder:"FILE" help:"A file that holds the DSN."`

	TTL       time.Duration `name:"ttl" default:"1h" help:"How long the keys live; 0 is for ever."`
	Jitter    string        `default:"10%" placeholder:"PERCENT" help:"Shorten each TTL by a random share up to this (10%), so that the keys do not expire together."`
	Rate      int           `default:"50000" help:"Keys written a second, at most; 0 is unlimited."`
	Overwrite bool          `help:"Replace keys that exist."`
	Every     time.Duration `placeholder:"DURATION" help:"Write the keys again at this interval, until stopped. Implies --overwrite."`
	DryRun    bool          `help:"Read and check every row, show the first few, and write nothing."`

	// The standard streams, unless set.
	Stdin          io.Reader `kong:"-"`
	Stdout, Stderr io.Writer `kong:"-"`
}

// maxDSNSize stops a wrong --dsn-file from being read whole.
const maxDSNSize = 64 << 10

// Run fills the cache. It returns an error if any row was bad, after writing all the others.
func (c *Command) Run(ctx context.Context, cfg *conf.Config) error {
	j, err := c.job()
	if err != nil {
		return err
	}
	j.backend = cfg.Backend
	if c.Every > 0 && !c.DryRun {
		return j.repeat(ctx)
	}
	return j.pass(ctx)
}

// job is a command whose flags have been checked.
type job struct {
	Command
	template *keytemplate.Template
	jitter   float64 // a fraction
	backend  conf.Backend
	options  table.Options
	open     func(context.Context) (rowSource, error)
	after    func(time.Duration) <-chan time.Time
}

func (c *Command) job() (*job, error) {
	j := &job{Command: *c, after: time.After}
	if j.Stdin == nil {
		j.Stdin = os.Stdin
	}
	if j.Stdout == nil {
		j.Stdout = os.Stdout
	}
	if j.Stderr == nil {
		j.Stderr = os.Stderr
	}
	j.Overwrite = j.Overwrite || j.Every > 0
	var err error
	if j.template, err = keytemplate.Parse(j.Key); err != nil {
		return nil, err
	}
	if err := j.checkTimes(); err != nil {
		return nil, err
	}
	return j, j.chooseSource()
}

func (j *job) checkTimes() error {
	percent, hasSign := strings.CutSuffix(strings.TrimPrefix(j.Jitter, "-"), "%")
	share, err := strconv.ParseFloat(percent, 64)
	valid := err == nil && share >= 0 && share < 100 && (hasSign || share == 0) && percent[0] != '+'
	if !valid {
		return fmt.Errorf("--jitter %q: write the share by which a TTL may be shortened, from 0 to 99%%, such as 10%%", j.Jitter)
	}
	j.jitter = share / 100
	// A key must outlive the interval by a margin, since a pass can be slower than the last or fail and be tried again.
	needed := j.Every + j.Every/2
	switch {
	case j.TTL < 0, j.Every < 0, j.Rate < 0:
		return errors.New("--ttl, --every and --rate cannot be negative")
	case j.TTL > 0 && j.shortestTTL() < time.Millisecond:
		return errors.New("--ttl is under a millisecond")
	case j.TTL > 0 && j.shortestTTL() < needed:
		enough := time.Duration(float64(needed)/(1-j.jitter)).Truncate(time.Second) + time.Second
		return fmt.Errorf("--ttl %s is too short for --every %s, so keys could expire between passes: give at least %s",
			conf.FormatDuration(j.TTL), conf.FormatDuration(j.Every), conf.FormatDuration(enough))
	}
	return nil
}

func (j *job) shortestTTL() time.Duration { return j.TTL - time.Duration(float64(j.TTL)*j.jitter) }

func (j *job) chooseSource() error {
	switch {
	case (j.File == "") == (j.Query == ""):
		return errors.New("give either --file or --query")
	case j.File == "-" && j.Every > 0:
		return errors.New("--every cannot read standard input twice: give a file")
	case j.Query != "":
		j.open = j.openQuery
		return j.findDSN()
	}
	encoding, known := table.FindEncoding(j.Encoding)
	if !known {
		return fmt.Errorf("--encoding: %.40q is not %s", j.Encoding, table.AnEncoding)
	}
	j.options = table.Options{Encoding: encoding, Verbatim: j.Verbatim}
	read := j.readTable
	switch name := strings.ToLower(filepath.Ext(j.File)); {
	case j.Format == "jsonl", j.Format == "auto" && slices.Contains([]string{".jsonl", ".ndjson", ".json"}, name):
		read = j.readJSONLines
	case j.Format != "auto":
		j.options.Format = table.Format(j.Format)
	case !slices.Contains([]string{".csv", ".tsv", ".tab", ".txt"}, name):
		return fmt.Errorf("cannot tell the format of %q from its name: give --format csv, jsonl, mysql or postgres", j.File)
	}
	j.open = func(ctx context.Context) (rowSource, error) { return j.openFile(ctx, read) }
	return nil
}

func (j *job) findDSN() error {
	if j.DSNFile != "" {
		text, err := readDSN(j.DSNFile)
		if pathErr, ok := errors.AsType[*os.PathError](err); ok {
			err = pathErr.Err // the name is left out, in case the DSN itself was given
		}
		if err != nil {
			return fmt.Errorf("--dsn-file: %w", err)
		}
		j.DSN = conf.Secret(text)
	}
	if j.DSN == "" {
		return errors.New("--query needs a database: set SEAWALL_WARM_DSN, or give --dsn-file or --dsn")
	}
	return nil
}

func readDSN(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(table.Encoding{}.Decode(file), maxDSNSize))
}
