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
	// packageFlags name the package in place of the first plain argument.
	packageFlags []string
	// extraPackageFlags name one more package.
	extraPackageFlags []string
	// valueFlags take a value that is not a package.
	valueFlags []string
}

var (
	npmSpec    = regexp.MustCompile(`^((?:@[\w.~-]+/)?\w[\w.~-]*)(?:@(?:v?(\d+\.\d+\.\d+[\w.+-]*)|.*))?$`)
	pythonSpec = regexp.MustCompile(`^(\w[\w.-]*)(?:\[[^\]]*\])?(?:(?:==|@)(\d[\w.!+]*)|[@<>=~!].*)?$`)
)

// launcherOf returns the command's launcher and the arguments that may name packages.
// For any other command it returns no arguments.
func launcherOf(command string, args []string) (launcher, []string) {
	program := strings.ToLower(filepath.Base(command))
	program = strings.TrimSuffix(program, filepath.Ext(program))
	switch {
	case program == "npx":
		return launcher{
			ecosystem:    "npm",
			spec:         npmSpec,
			packageFlags: []string{"-p", "--package"},
			valueFlags: []string{
				"--registry", "--cache", "--userconfig", "--prefix", "--loglevel", "--node-options",
				"-c", "--call", "-w", "--workspace",
			},
		}, args
	case program == "uvx":
		return launcher{
			ecosystem:         "PyPI",
			spec:              pythonSpec,
			packageFlags:      []string{"--from"},
			extraPackageFlags: []string{"--with", "-w"},
			valueFlags: []string{
				"-p", "--python", "-i", "--index", "--index-url", "--default-index", "--extra-index-url",
				"-f", "--find-links", "--directory", "--env-file", "-c", "--constraints", "--with-requirements",
				"--with-editable", "--cache-dir", "--prerelease", "--refresh-package",
			},
		}, args
	case program == "pipx" && slices.Contains(args, "run"):
		return launcher{
			ecosystem:         "PyPI",
			spec:              pythonSpec,
			packageFlags:      []string{"--spec"},
			extraPackageFlags: []string{"--with"},
			valueFlags:        []string{"--python", "-i", "--index-url", "--pip-args"},
		}, args[slices.Index(args, "run")+1:]
	}
	return launcher{}, nil
}

// packagesOf returns the registry packages that a command names. Paths and URLs are not packages.
func packagesOf(command string, args []string) (packages []query) {
	l, args := launcherOf(command, args)
	add := func(spec string) {
		if match := l.spec.FindStringSubmatch(spec); match != nil {
			var q query
			q.Package.Name = match[1]
			q.Package.Ecosystem = l.ecosystem
			q.Version = match[2]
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
		isMain := slices.Contains(l.packageFlags, flag)
		isExtra := slices.Contains(l.extraPackageFlags, flag)
		if !joined && i+1 < len(args) && (isMain || isExtra || slices.Contains(l.valueFlags, flag)) {
			i++
			value = args[i]
		}
		if isMain || isExtra {
			named = named || isMain
			add(value)
		}
	}
	return packages
}
