package conf

import (
	"cmp"
	"errors"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// token drops the spaces and line ends around it, which an HTTP header cannot carry.
func token(read func(*Secret) reader, field *Secret) reader {
	return func(v value) error {
		err := read(field)(v)
		*field = Secret(strings.TrimSpace(string(*field)))
		return err
	}
}

// secretFile reads a secret from the file that the value names. Its errors leave out that name, in case the secret
// itself was written there.
func secretFile(field *Secret) reader {
	return func(v value) error {
		name, err := v.path()
		if err != nil {
			return err
		}
		data, err := readFile(name)
		if err == nil {
			data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
		}
		if err != nil {
			return v.fail("cannot read the file that it names: " + cmp.Or(errors.Unwrap(err), err).Error())
		}
		if *field = Secret(strings.TrimRight(string(data), "\r\n")); *field == "" {
			return v.fail("the file that it names is empty")
		}
		return nil
	}
}
