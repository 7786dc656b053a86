package relay

import (
	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Abilities is the set of things that a client can be asked. Sealed session
// ids hold these bits, so their values are fixed.
type Abilities uint8

// The abilities.
const (
	ElicitForm Abilities = 1 << iota
	ElicitURL
	Sample
	SampleTools
	SampleContext
	Roots

	Elicitation = ElicitForm | ElicitURL
	Sampling    = Sample | SampleTools | SampleContext
)

// Has reports whether a includes all of need.
func (a Abilities) Has(need Abilities) bool { return a&need == need }

// AbilitiesOf reads a client's capabilities object.
func AbilitiesOf(capabilities wire.Value) (a Abilities) {
	add := func(ability Abilities, present bool) {
		if present {
			a |= ability
		}
	}
	elicitation := capabilities.Get("elicitation")
	sampling := capabilities.Get("sampling")
	add(ElicitURL, elicitation.Get("url").IsObject())
	// An object that names no mode means forms.
	add(ElicitForm, elicitation.Get("form").IsObject() || (elicitation.IsObject() && a&ElicitURL == 0))
	add(Sample, sampling.IsObject())
	add(SampleTools, sampling.Get("tools").IsObject())
	add(SampleContext, sampling.Get("context").IsObject())
	add(Roots, capabilities.Get("roots").IsObject())
	return a
}

// Needs returns what a client must be able to do to answer a request, or 0 if
// it is not one that a client answers.
func Needs(method string, params wire.Value) Abilities {
	switch mcp.MCPMethod(method) {
	case mcp.MethodElicitationCreate:
		if mode := params.Get("mode"); mode.Is("url") {
			return ElicitURL
		} else if !mode.Exists() || mode.IsNull() || mode.Is("form") {
			return ElicitForm
		}
	case mcp.MethodSamplingCreateMessage:
		if params.Get("tools").IsArray() || params.Get("toolChoice").IsObject() {
			return Sample | SampleTools
		}
		return Sample
	case mcp.MethodListRoots:
		return Roots
	}
	return 0
}

// Declare edits a capabilities object so that it declares exactly a. Members
// that are already right are left as they are.
func (a Abilities) Declare(capabilities wire.Value) {
	wrong := a ^ AbilitiesOf(capabilities)
	// declare reports whether the member is to be there.
	declare := func(parent wire.Value, name string, ability Abilities) bool {
		switch {
		case wrong&ability == 0:
			return false
		case a&ability == 0:
			parent.Delete(name)
			return false
		}
		return parent.Object(name).Exists()
	}
	if declare(capabilities, "elicitation", Elicitation) {
		declare(capabilities.Get("elicitation"), "form", ElicitForm)
		declare(capabilities.Get("elicitation"), "url", ElicitURL)
	}
	if declare(capabilities, "sampling", Sampling) {
		declare(capabilities.Get("sampling"), "tools", SampleTools)
		declare(capabilities.Get("sampling"), "context", SampleContext)
	}
	declare(capabilities, "roots", Roots)
}

// Capabilities is what a client declared.
type Capabilities struct {
	Abilities Abilities
	// Other is a JSON object with the rest, such as extensions; nil if there is none.
	Other []byte
}

// JSON returns a capabilities object, which the caller may edit.
func (c Capabilities) JSON() wire.Value {
	object := wire.Trusted(c.Other)
	if !object.IsObject() {
		object = wire.Trusted([]byte("{}"))
	}
	c.Abilities.Declare(object)
	return object
}

// Permitted returns what the config lets an upstream ask of clients.
func Permitted(server *config.Server) (a Abilities) {
	if server.Elicitation.Enabled {
		a |= Elicitation
	}
	if server.Sampling.Enabled {
		a |= Sampling
	}
	if server.Roots {
		a |= Roots
	}
	return a
}
