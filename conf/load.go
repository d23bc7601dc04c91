package conf

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Sources are the places that settings come from. Flags override variables, which override the file.
type Sources struct {
	File    string              // when empty, SEAWALL_CONFIG names the file, if any
	Environ []string            // as os.Environ returns it
	Flags   map[string][]string // by top-level key; only cache and except take several values
	Memory  int64               // the bytes that the process may use, to which the defaults are fitted; 0 if unknown
}

const (
	variablePrefix = "SEAWALL_"
	fileVariable   = variablePrefix + "CONFIG"
	warmVariable   = variablePrefix + "WARM_DSN" // read by seawall warm
)

// Parse reads a configuration file's content over the defaults. Errors carry name, and relative paths start from it.
func Parse(name string, data []byte) (*Config, error) {
	return Sources{File: cmp.Or(name, "seawall.yaml")}.parse(data)
}

// Load reads every source.
func (s Sources) Load() (*Config, error) {
	data, err := s.read()
	if err != nil {
		return nil, err
	}
	return s.parse(data)
}

func (s Sources) file() string { return cmp.Or(s.File, s.variables()[fileVariable]) }

func (s Sources) read() ([]byte, error) {
	if s.file() == "" {
		return nil, nil
	}
	if isContent(s.file()) {
		return nil, errors.New("cannot read the configuration: " + notAPath)
	}
	data, err := readFile(s.file())
	if err != nil {
		return nil, fmt.Errorf("cannot read the configuration: %w", err)
	}
	return data, nil
}

func (s Sources) parse(data []byte) (*Config, error) {
	root, err := parseDocument(s.file(), data)
	if err != nil {
		return nil, err
	}
	d := &draft{Config: *Default()}
	d.fitDefaults(s.Memory)
	d.endpoint = endpoint{network: d.Backend.Network, addrs: d.Backend.Addrs}
	d.File, d.digest = s.file(), digestOf(data)
	root.config = &d.Config
	d.inFile, err = root.readMap(d.schema())
	d.origins = maps.Clone(d.inFile)
	if err := errors.Join(err, d.readVariables(s.variables()), d.readFlags(s.Flags)); err != nil {
		return nil, err
	}
	return d.finish()
}

// variables leaves out the empty ones, which is how a template or a shell unsets them.
func (s Sources) variables() map[string]string {
	variables := map[string]string{}
	for _, entry := range s.Environ {
		if name, text, _ := strings.Cut(entry, "="); strings.HasPrefix(name, variablePrefix) && text != "" {
			variables[name] = text
		}
	}
	return variables
}

// A variable is a setting that the environment can give: all but rules and binlog.
type variable struct {
	name, topKey string
	read         reader
	inFile       value // its node is nil unless the file gives the setting too
}

func (d *draft) variables() []variable {
	var all []variable
	for _, top := range d.schema() {
		name := variablePrefix + strings.ToUpper(top.name)
		if top.section == nil && top.name != "rules" && top.name != "binlog" {
			all = append(all, variable{name, top.name, top.read, d.inFile[top.name]})
		} else if top.section != nil {
			inFile := entries{}
			_ = d.inFile[top.name].collect(top.section, inFile, map[*yaml.Node]bool{}) // reported when the file was read
			for _, inner := range top.section {
				all = append(all, variable{name + "_" + strings.ToUpper(inner.name), top.name, inner.read, inFile[inner.name]})
			}
		}
	}
	return all
}

func (d *draft) readVariables(given map[string]string) error {
	var problems []error
	known := []string{fileVariable, warmVariable}
	for _, setting := range d.variables() {
		known = append(known, setting.name)
		text, ok := given[setting.name]
		if !ok {
			continue
		}
		v, isList := d.written(setting.name, text), setting.topKey == "cache" || setting.topKey == "except"
		if isList {
			v = d.written(setting.name, strings.Fields(text)...)
		}
		d.override(setting.topKey, setting.inFile, v)
		switch {
		case isList && strings.Contains(strings.ReplaceAll(text, `\,`, ""), ","):
			problems = append(problems, v.fail(`separate globs with spaces, and write \, for a comma inside one`))
		case given[setting.name+"_FILE"] != "":
			problems = append(problems, v.fail(setting.name+"_FILE is set too; keep one of the two"))
		default:
			problems = append(problems, setting.read(v))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		// Kubernetes sets SEAWALL_PORT, SEAWALL_SERVICE_HOST and more for a Service whose name starts so.
		if !slices.Contains(known, name) && !strings.Contains(name, "_PORT") && !strings.HasSuffix(name, "_SERVICE_HOST") {
			warning := name + " is not a setting"
			if near := nearest(name, known); near != "" {
				warning += "; did you mean " + near + "?"
			}
			d.Warnings = append(d.Warnings, warning)
		}
	}
	return errors.Join(problems...)
}

func (d *draft) readFlags(given map[string][]string) error {
	var problems []error
	for _, k := range d.schema() {
		if texts := given[k.name]; len(texts) > 0 && k.read != nil {
			v := d.written("--"+strings.ReplaceAll(k.name, "_", "-"), texts...)
			d.override(k.name, d.inFile[k.name], v)
			problems = append(problems, k.read(v))
		}
	}
	return errors.Join(problems...)
}

// override notes that a variable or a flag gives a setting. Without the warning, an edit of the file would seem to load.
func (d *draft) override(topKey string, inFile, v value) {
	d.origins[topKey] = v
	same := func(a, b value) bool { return a.node.Value == b.node.Value }
	if topKey != "except" && !inFile.isNull() && !slices.EqualFunc(inFile.items(), v.items(), same) {
		inFile.warn("this has no effect, since " + v.name + " overrides it")
	}
}

// written wraps the text of a variable or a flag.
func (d *draft) written(name string, texts ...string) value {
	node := &yaml.Node{Kind: yaml.SequenceNode}
	for _, text := range texts {
		node.Content = append(node.Content, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text})
	}
	if len(texts) == 1 {
		node = node.Content[0]
	}
	return value{node: node, name: name, config: &d.Config}
}
