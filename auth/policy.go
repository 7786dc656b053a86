package auth

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/condition"
	"github.com/mcpgateway/mcp-gateway/internal/fault"
	"github.com/mcpgateway/mcp-gateway/internal/glob"
	"github.com/mcpgateway/mcp-gateway/internal/identity"
	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

const maxAccesses, maxRulings = 20_000, 100_000

// Policy is one config's rules and views.
type Policy struct {
	rules []rule
	// open is set if there are no rules, and so everything is allowed.
	open  bool
	views map[string]*view
	// namesResources is set if some pattern tells an upstream's resources apart.
	namesResources bool
	// namesQueries is set if some pattern tells them apart by a query or a fragment.
	namesQueries bool

	mu       sync.RWMutex
	accesses map[accessKey]*Access
	// rulings are for the tools and prompts that have been called, so that a call costs the same under any number of rules.
	rulings map[rulingKey]ruling
}

type rulingKey struct {
	role, server, own string
	kind              relay.Kind
}

// ruling is all that can be known of an item before the arguments are.
type ruling struct {
	sees  bool
	rules []int
}

type accessKey struct {
	caller *identity.Caller
	view   string
}

type rule struct {
	config.Rule
	match          glob.Starred
	when           *condition.Condition // nil if it has none
	namesResources bool
}

type view struct {
	config.View
	include, exclude glob.Starred
}

// wholesale matches the patterns that treat all of an upstream's resources alike.
var wholesale = regexp.MustCompile(`^(\*|[^/]+/(\*|resources/\*|(tools|prompts)/.*))$`)

func namesResources(patterns []string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return !wholesale.MatchString(pattern) })
}

// NewPolicy compiles a config's rules and views.
func NewPolicy(cfg *config.Config) (*Policy, error) {
	p := &Policy{open: cfg.Rules == nil, views: map[string]*view{"default": {}}, accesses: map[accessKey]*Access{}, rulings: map[rulingKey]ruling{}}
	compile := func(patterns []string) glob.Starred {
		p.namesResources = p.namesResources || namesResources(patterns)
		p.namesQueries = p.namesQueries || strings.ContainsAny(strings.Join(patterns, ""), "?#")
		return glob.Stars(withPlainURIs(patterns))
	}
	for i, settings := range cfg.Rules {
		r := rule{Rule: settings, match: compile(settings.Match), namesResources: namesResources(settings.Match)}
		if settings.When != "" {
			var err error
			if r.when, err = condition.Compile(settings.When); err != nil {
				return nil, fmt.Errorf("rules.%d.when: %w", i, err)
			}
		}
		p.rules = append(p.rules, r)
	}
	for name, settings := range cfg.Views {
		p.views[name] = &view{settings, compile(settings.Include), compile(settings.Exclude)}
	}
	return p, nil
}

// HasView reports whether there is a view of that name.
func (p *Policy) HasView(name string) bool { return p.views[name] != nil }

// Access is what one caller may use through one view. A nil Access sees nothing.
type Access struct {
	role   string
	policy *Policy
	caller *identity.Caller
	view   *view
	// verdicts holds each rule's standing for this caller, before any arguments are known.
	verdicts []condition.Verdict
}

// For returns a caller's access, or nil if the view is not theirs or not there.
func (p *Policy) For(caller *identity.Caller, viewName string) *Access {
	key := accessKey{caller, viewName}
	p.mu.RLock()
	a := p.accesses[key]
	p.mu.RUnlock()
	v := p.views[viewName]
	if a != nil || v == nil || (v.Who != nil && !caller.Among(v.Who)) {
		return a
	}
	a = &Access{policy: p, caller: caller, view: v, verdicts: make([]condition.Verdict, len(p.rules))}
	for i, r := range p.rules {
		if r.Who != nil && !caller.Among(r.Who) {
			continue
		}
		if a.verdicts[i] = condition.True; r.when != nil {
			a.verdicts[i] = r.when.Foresee(caller)
		}
	}
	a.role = fmt.Sprintf("%s %d", viewName, a.verdicts)
	for i, verdict := range a.verdicts {
		if verdict == condition.Depends {
			verdict, _ = p.rules[i].when.Evaluate(caller, wire.Value{}) // which decides the resources that are seen
			a.role += string('0' + rune(verdict))
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.accesses) >= maxAccesses {
		clear(p.accesses)
	}
	p.accesses[key] = a
	return a
}

// Role is equal for callers who see the same.
func (a *Access) Role() string {
	if a == nil {
		return ""
	}
	return a.role
}

// View returns the settings of the view that the access is through.
func (a *Access) View() *config.View {
	if a == nil {
		return new(config.View)
	}
	return &a.view.View
}

// Shadows reports whether a tool's name is taken by one of the view's utility tools.
// Behind a search, an upstream's tool can still be reached under such a name.
func (a *Access) Shadows(name string) bool {
	return a.View().UtilityTools && !a.View().Search && relay.IsUtilityTool(name)
}

// Widest returns all that a view could show anyone, whatever the rules.
func (p *Policy) Widest(name string) *Access {
	return &Access{role: "widest " + name, policy: &Policy{open: true}, view: p.views[name]}
}

func targetOf(server string, kind relay.Kind, own string) string {
	return server + "/" + kind.Capability() + "/" + own
}

// Sees reports whether an item is listed for the caller: whether some arguments could be allowed.
func (a *Access) Sees(server string, kind relay.Kind, own string) bool {
	if a == nil {
		return false
	}
	if a.policy.open && a.view.Include == nil && a.view.Exclude == nil {
		return true
	}
	if known, ok := a.ruled(server, kind, own); ok {
		return known.sees
	}
	if !a.admits(targetOf(server, kind, own), kind) {
		return false
	}
	if kind < relay.Resources || !a.policy.namesResources {
		return true
	}
	plain, safe := plainURI(own)
	// Otherwise secret.key#.md would pass for *.md.
	if !safe || (kind == relay.Resources && !a.policy.namesQueries && !a.admits(targetOf(server, kind, bareURI(own)), kind)) {
		return false
	}
	return !slices.ContainsFunc(readings(plain), func(uri string) bool {
		target := targetOf(server, kind, uri)
		return a.view.exclude.Match(target) || a.standing(target, kind, true) == "deny"
	})
}

func (a *Access) admits(target string, kind relay.Kind) bool {
	return (a.view.Include == nil || a.view.include.Match(target)) && !a.view.exclude.Match(target) &&
		(a.policy.open || a.standing(target, kind, false) == "allow")
}

// standing returns the action of the first rule that settles whether a target is seen, or "".
// For another reading of a URI, a denial of all that is left is no sign of a disguise.
func (a *Access) standing(target string, kind relay.Kind, reading bool) string {
	for i, verdict := range a.verdicts {
		r := &a.policy.rules[i]
		if verdict == condition.False || (reading && r.Action == "deny" && !r.namesResources) || !r.match.Match(target) {
			continue
		}
		if verdict == condition.Depends && kind >= relay.Resources {
			verdict, _ = r.when.Evaluate(a.caller, wire.Value{}) // a read has no arguments
		}
		switch {
		case verdict == condition.False:
		case verdict == condition.Failed:
			return "deny"
		case r.Action == "approve":
		case verdict == condition.True || r.Action == "allow":
			return r.Action
		}
	}
	return ""
}

// Reaches reports whether the caller could see anything of a server, whatever it turns out to list.
func (a *Access) Reaches(server string) bool {
	touches := func(pattern string) bool {
		literal, _, wild := strings.Cut(pattern, "*")
		return strings.HasPrefix(literal, server+"/") || (wild && strings.HasPrefix(server+"/", literal))
	}
	covers := func(pattern string) bool {
		return strings.HasSuffix(pattern, "*") && glob.Stars([]string{pattern}).Match(server+"/")
	}
	if a == nil || (a.view.Include != nil && !slices.ContainsFunc(a.view.Include, touches)) || slices.ContainsFunc(a.view.Exclude, covers) {
		return false
	}
	for i, verdict := range a.verdicts {
		switch r := &a.policy.rules[i]; {
		case verdict == condition.False, verdict != condition.Failed && r.Action == "approve":
		case verdict != condition.Failed && r.Action == "allow":
			if slices.ContainsFunc(r.Match, touches) {
				return true
			}
		case verdict != condition.Depends && slices.ContainsFunc(r.Match, covers):
			return false
		}
	}
	return a.policy.open
}

// Allows decides one call of an item that the caller sees, and reports whether a rule wants it approved
// first. It returns a *fault.Error for a denial, or a *wire.Error for arguments that cannot be judged.
func (a *Access) Allows(server string, kind relay.Kind, own string, arguments wire.Value) (gated bool, _ error) {
	if a.policy.open {
		return false, nil
	}
	denied := func(cause string) error {
		return fault.New(fault.Denied, "The gateway's rules do not allow this call with these arguments. Nothing was sent. Do not retry it unchanged.").Because(cause)
	}
	for _, i := range a.rule(server, kind, own).rules {
		r, verdict := &a.policy.rules[i], a.verdicts[i]
		if verdict == condition.Depends {
			if name, ambiguous := r.when.Ambiguous(arguments); ambiguous {
				return false, wire.Errorf(mcp.INVALID_PARAMS, "in the arguments, %.200v", wire.AmbiguityError(name))
			}
			verdict, _ = r.when.Evaluate(a.caller, arguments) // its error may quote an argument
		}
		switch {
		case verdict == condition.False:
		case verdict != condition.True:
			return false, denied(fmt.Sprintf("the condition of rules.%d could not be evaluated; test with has() for an argument that may be absent", i))
		case r.Action == "approve":
			gated = true
		case r.Action == "allow":
			return gated, nil
		default:
			return false, denied(fmt.Sprintf("rules.%d denies it", i))
		}
	}
	return false, denied("no rule allows it")
}

func (a *Access) ruled(server string, kind relay.Kind, own string) (ruling, bool) {
	a.policy.mu.RLock()
	defer a.policy.mu.RUnlock()
	known, ok := a.policy.rulings[rulingKey{a.role, server, own, kind}]
	return known, ok
}

func (a *Access) rule(server string, kind relay.Kind, own string) ruling {
	known, ok := a.ruled(server, kind, own)
	if ok {
		return known
	}
	// A client can make up any number of URIs, so those are not kept.
	if known = (ruling{a.Sees(server, kind, own), a.matching(server, kind, own)}); kind < relay.Resources {
		a.policy.mu.Lock()
		defer a.policy.mu.Unlock()
		if len(a.policy.rulings) >= maxRulings {
			clear(a.policy.rulings)
		}
		a.policy.rulings[rulingKey{a.role, server, own, kind}] = known
	}
	return known
}

// matching returns the rules that have a say on an item, up to the first that decides whatever the arguments.
func (a *Access) matching(server string, kind relay.Kind, own string) (rules []int) {
	targets := targetsOf(server, kind, own)
	for i, verdict := range a.verdicts {
		r := &a.policy.rules[i]
		// A gate, like a denial, also holds for a URI's other readings.
		if verdict == condition.False || (!r.match.Match(targets[0]) && (r.Action != "approve" || !slices.ContainsFunc(targets[1:], r.match.Match))) {
			continue
		}
		if rules = append(rules, i); verdict != condition.Depends && r.Action != "approve" {
			break
		}
	}
	return rules
}

// Gates reports whether a rule wants some of a caller's calls of a tool approved, or with anyone, somebody's.
func (p *Policy) Gates(caller *identity.Caller, server, tool string, anyone bool) bool {
	return slices.ContainsFunc(p.rules, func(r rule) bool {
		return r.Action == "approve" && (anyone || r.Who == nil || caller.Among(r.Who)) && r.match.Match(targetOf(server, relay.Tools, tool))
	})
}

// Completes reports whether a prompt's arguments so far could still be allowed.
func (a *Access) Completes(server, prompt string, given wire.Value) bool {
	target := targetOf(server, relay.Prompts, prompt)
	for i, verdict := range a.verdicts {
		r := &a.policy.rules[i]
		if verdict == condition.False || r.Action == "approve" || !r.match.Match(target) {
			continue
		}
		if verdict == condition.Depends {
			if _, ambiguous := r.when.Ambiguous(given); ambiguous {
				return false
			}
			verdict, _ = r.when.Evaluate(a.caller, given) // it fails for an argument that is still to come
		}
		if verdict == condition.True || (verdict == condition.Failed && r.Action == "allow") {
			return r.Action == "allow"
		}
	}
	return a.policy.open || given.Len() == 0
}
