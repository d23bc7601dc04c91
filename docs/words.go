// Package docs holds the pages of the manual that the dashboard links to.
package docs

import "embed"

// Words is the glossary, in each language.
//
//go:embed words.md words.zh-CN.md
var Words embed.FS
