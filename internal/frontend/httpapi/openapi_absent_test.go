package httpapi

import (
	"reflect"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"
)

// absentIsNotZero is the OpenAPI extension on a field whose absence differs from 0, false or "",
// such as an event's exit code. A reply leaves any other optional field out when it is zero, so
// the generator of the Python SDK gives such a field its zero as a default.
const absentIsNotZero = "x-absent-is-not-zero"

// markAbsentFields puts absentIsNotZero on the fields of replies that are optional pointers to
// a number, a boolean or a string. It must run after requests' fields were made nullable.
func markAbsentFields(registry huma.Registry) {
	for name, schema := range registry.Map() {
		for _, field := range reflect.VisibleFields(registry.TypeFromRef("#/components/schemas/" + name)) {
			if field.Type.Kind() != reflect.Pointer || field.Type.Elem().Kind() == reflect.Struct {
				continue
			}
			jsonName, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			property := schema.Properties[jsonName]
			if property != nil && !property.Nullable && !slices.Contains(schema.Required, jsonName) {
				property.Extensions = map[string]any{absentIsNotZero: true}
			}
		}
	}
}
