package osv

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// launcher describes a program that downloads a package and runs it.
type launcher struct {
	ecosystem string
	spec      *regexp.Regexp // captures a name and, if it is exact, a version
	// instead are flags that name the package in place of the first plain
	// argument; also name one more; valued take a value that is no package.
	instead, also, valued []string
}

var (
	npmSpec    = regexp.MustCompile(`^((?:@[\w.~-]+/)?\w[\w.~-]*)(?:@(?:v?(\d+\.\d+\.\d+[\w.+-]*)|.*))?$`)
	pythonSpec = regexp.MustCompile(`^(\w[\w.-]*)(?:\[[^\]]*\])?(?:(?:==|@)(\d[\w.!+]*)|[@<>=~!].*)?$`)
)

func launcherOf(command string, args []string) (launcher, []string) {
	program := strings.ToLower(filepath.Base(command))
	switch program = strings.TrimSuffix(program, filepath.Ext(program)); {
	case program == "npx":
		return launcher{"npm", npmSpec, []string{"-p", "--package"}, nil,
			[]string{"--registry", "--cache", "--userconfig", "--prefix", "--loglevel", "--node-options", "-c", "--call", "-w", "--workspace"}}, args
	case program == "uvx":
		return launcher{"PyPI", pythonSpec, []string{"--from"}, []string{"--with", "-w"},
			[]string{"-p", "--python", "-i", "--index", "--index-url", "--default-index", "--extra-index-url", "-f", "--find-links", "--directory",
				"--env-file", "-c", "--constraints", "--with-requirements", "--with-editable", "--cache-dir", "--prerelease", "--refresh-package"}}, args
	case program == "pipx" && slices.Contains(args, "run"):
		return launcher{"PyPI", pythonSpec, []string{"--spec"}, []string{"--with"},
			[]string{"--python", "-i", "--index-url", "--pip-args"}}, args[slices.Index(args, "run")+1:]
	}
	return launcher{}, nil
}

// packagesOf returns the registry packages that a command names. Paths and URLs are not packages.
func packagesOf(command string, args []string) (packages []query) {
	l, args := launcherOf(command, args)
	add := func(spec string) {
		if match := l.spec.FindStringSubmatch(spec); match != nil {
			var q query
			q.Package.Name, q.Package.Ecosystem, q.Version = match[1], l.ecosystem, match[2]
			packages = append(packages, q)
		}
	}
	named := false
	for i := 0; i < len(args); i++ {
		flag, value, joined := strings.Cut(args[i], "=")
		if !strings.HasPrefix(flag, "-") {
			if !named {
				add(args[i])
			}
			break
		}
		if !joined && i+1 < len(args) && slices.Contains(slices.Concat(l.instead, l.also, l.valued), flag) {
			i++
			value = args[i]
		}
		if slices.Contains(l.instead, flag) || slices.Contains(l.also, flag) {
			named = named || slices.Contains(l.instead, flag)
			add(value)
		}
	}
	return packages
}
