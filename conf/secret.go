package conf

import (
	"cmp"
	"errors"
	"os"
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
		if *field, err = readSecret(name); err != nil {
			return v.fail("cannot read the file that it names: " + cmp.Or(errors.Unwrap(err), err).Error())
		}
		if *field == "" {
			return v.fail("the file that it names is empty")
		}
		if isRegular(name) {
			v.config.secretFiles = append(v.config.secretFiles, name)
			v.config.digest.addSecret(*field)
		}
		return nil
	}
}

func readSecret(name string) (Secret, error) {
	data, err := readFile(name)
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	}
	return Secret(strings.TrimRight(string(data), "\r\n")), err
}

// isRegular is false of a pipe, which can be read only once.
func isRegular(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.Mode().IsRegular()
}

// passwordFile is secretFile for a password that is read again at each dial.
func passwordFile(field *Secret, file *string) reader {
	return func(v value) error {
		*file = ""
		if name, err := v.path(); err == nil && isRegular(name) {
			*file = name
		}
		return secretFile(field)(v)
	}
}

// password reads one that is written out. It overrides a file that an earlier source named.
func password(field *Secret, file *string) reader {
	return func(v value) error {
		*file = ""
		return text(field)(v)
	}
}

// CurrentPassword returns the password for a dial that happens now, so that it can rotate.
func (b Backend) CurrentPassword() Secret { return current(b.Password, b.PasswordFile) }

// CurrentPassword is Backend's, for the Sentinels.
func (s *Sentinel) CurrentPassword() Secret { return current(s.Password, s.PasswordFile) }

// current falls back on the first password while its file is missing or empty, as it may be in the midst of a change.
func current(first Secret, file string) Secret {
	if file == "" {
		return first
	}
	if now, err := readSecret(file); err == nil && now != "" {
		return now
	}
	return first
}

// ignoreRotation keeps a reload from taking a rotated password for a setting that needs a restart.
func (b *Backend) ignoreRotation(running Backend) {
	if b.PasswordFile != "" && b.PasswordFile == running.PasswordFile {
		b.Password = running.Password
	}
	if s, was := b.Sentinel, running.Sentinel; s != nil && was != nil && s.PasswordFile != "" && s.PasswordFile == was.PasswordFile {
		s.Password = was.Password
	}
}
