// Command routes prints the routing tables of a gateway with the given config, as lines of LISTENER METHOD PATTERN.
// The upgrade tests run it in the release's tree, so it is written against that tree and not the current one.
package main

import (
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"reflect"

	"github.com/go-chi/chi/v5"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway"
)

func main() {
	cfg, err := config.Load(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	g, err := gateway.New(cfg)
	if err != nil {
		log.Fatal(err)
	}
	// The main router is not exported.
	field := reflect.ValueOf(g).Elem().FieldByName("routes")
	router := reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem().Interface()
	err = errors.Join(printRoutes("listen", router), printRoutes("ops_listen", g.OpsHandler()), g.Close())
	if err != nil {
		log.Fatal(err)
	}
}

func printRoutes(listener string, router any) error {
	printRoute := func(method, pattern string, _ http.Handler, _ ...func(http.Handler) http.Handler) error {
		_, err := fmt.Println(listener, method, pattern)
		return err
	}
	return chi.Walk(router.(chi.Routes), printRoute)
}
