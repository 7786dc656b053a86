package delivery

import (
	"fmt"
	"unicode/utf8"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Shorten cuts each text in a tool's content to limit characters. A limit of 0 cuts nothing.
func Shorten(content wire.Value, limit int) {
	if limit == 0 {
		return
	}
	for block := range content.Children() {
		shortenText(block.Get("text"), limit)
		shortenText(block.Get("resource").Get("text"), limit)
	}
}

// shortenText keeps the first 40% and the last 60%, where errors and totals tend to be.
func shortenText(v wire.Value, limit int) {
	if len(v.Raw()) <= limit {
		return
	}
	text := v.Text()
	length := utf8.RuneCountInString(text)
	if length <= limit {
		return
	}
	head := limit * 2 / 5
	headEnd, tailStart := 0, len(text)
	n := 0
	for offset := range text {
		if n == head {
			headEnd = offset
		}
		if n == length-(limit-head) {
			tailStart = offset
			break
		}
		n++
	}
	v.ReplaceText(fmt.Sprintf("%s\n\n[… %d of %d characters truncated by the gateway …]\n\n%s",
		text[:headEnd], length-limit, length, text[tailStart:]))
}
