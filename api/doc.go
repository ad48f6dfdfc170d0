// Package api holds the types that Ramet's HTTP API sends and receives. The daemon, the command
// line and the Go SDK all use them. Start with Branch, Exec and Commit.
//
// A struct's comment and its fields' doc tags become the descriptions in openapi.yaml, from which
// the reference and the other SDKs' models are generated. They therefore call a field by its JSON
// name. Fields and error codes are only ever added, so that older clients keep working.
package api
