package sessions

import (
	"bytes"
	"strings"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// The limits keep a session id, and every audit line, short.
const maxProgramName, maxProgramVersion = 64, 32

// Program is what a client says that it is. Nothing checks the claim.
type Program struct{ Name, Version string }

// NewProgram returns a Program whose name and version are cut to their limits.
func NewProgram(name, version string) Program {
	return Program{Name: clip(name, maxProgramName), Version: clip(version, maxProgramVersion)}
}

// ProgramOf reads a clientInfo object.
func ProgramOf(clientInfo wire.Value) Program {
	return NewProgram(clientInfo.Get("name").Text(), clientInfo.Get("version").Text())
}

func clip(text string, limit int) string {
	return strings.ToValidUTF8(text[:min(len(text), limit)], "")
}

// blanks are JSON's four whitespace characters. Each stands for two bits of a program.
//
// The first release reads the whole end of a token as JSON, and declares that to upstreams as
// the client's capabilities. Whitespace is the only thing that it skips there, so a program that
// is spelled in whitespace changes nothing for a replica of that release, and needs no storage.
const blanks = " \t\n\r"

// appendProgram spells the length of the name (1 byte), the name and the version in blanks.
func appendProgram(payload []byte, p Program) []byte {
	if p.Name == "" {
		return payload
	}
	for _, b := range append([]byte{byte(len(p.Name))}, p.Name+p.Version...) {
		payload = append(payload, blanks[b>>6], blanks[b>>4&3], blanks[b>>2&3], blanks[b&3])
	}
	return payload
}

// cutProgram splits the end of a token into its JSON and its program. Either may be empty.
func cutProgram(end []byte) (object []byte, _ Program) {
	object = bytes.TrimRight(end, blanks)
	spelled := end[len(object):]
	plain := make([]byte, len(spelled)/4)
	for i, blank := range spelled[:4*len(plain)] {
		plain[i/4] = plain[i/4]<<2 | byte(strings.IndexByte(blanks, blank))
	}
	if len(plain) == 0 || int(plain[0]) >= len(plain) {
		return object, Program{}
	}
	text, nameSize := string(plain[1:]), plain[0]
	return object, Program{Name: text[:nameSize], Version: text[nameSize:]}
}
