package docs_test

import (
	"fmt"
	"go/ast"
	"go/constant"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"
)

// repository is the root of the repository. Tests run in their package's folder.
var repository = os.DirFS("..")

// importedConstants are the constants of other modules that a limit may be written with.
var importedConstants = map[string]constant.Value{
	"time.Millisecond": constant.MakeInt64(int64(time.Millisecond)),
	"time.Second":      constant.MakeInt64(int64(time.Second)),
	"time.Minute":      constant.MakeInt64(int64(time.Minute)),
	"time.Hour":        constant.MakeInt64(int64(time.Hour)),
	"units.GB":         constant.MakeInt64(units.GB),
	"units.KiB":        constant.MakeInt64(units.KiB),
	"units.MiB":        constant.MakeInt64(units.MiB),
	"units.GiB":        constant.MakeInt64(units.GiB),
	"units.TiB":        constant.MakeInt64(units.TiB),
}

// source holds the declarations of the repository's Go code by name. A constant goes by its own
// name, and a struct field by TYPE.FIELD. The code is parsed and not imported, because most limits
// are unexported.
type source map[string][]declaration

// declaration is a constant with its value, or a struct field with its tag.
type declaration struct {
	folder string
	value  ast.Expr
}

// readSource parses every Go file under the given folders, except tests.
func readSource(folders ...string) (source, error) {
	s := source{}
	for _, folder := range folders {
		err := fs.WalkDir(repository, folder, func(file string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(file, ".go") || strings.HasSuffix(file, "_test.go") {
				return err
			}
			return s.addFile(file)
		})
		if err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (s source) addFile(file string) error {
	text, err := fs.ReadFile(repository, file)
	if err != nil {
		return err
	}
	parsed, err := parser.ParseFile(token.NewFileSet(), file, text, parser.SkipObjectResolution)
	if err != nil {
		return err
	}
	for _, decl := range parsed.Decls {
		group, ok := decl.(*ast.GenDecl)
		if !ok || group.Tok == token.VAR {
			continue
		}
		for _, spec := range group.Specs {
			s.addSpec(path.Dir(file), spec)
		}
	}
	return nil
}

func (s source) addSpec(folder string, spec ast.Spec) {
	add := func(name string, value ast.Expr) { s[name] = append(s[name], declaration{folder, value}) }
	switch spec := spec.(type) {
	case *ast.ValueSpec:
		for i, value := range spec.Values {
			add(spec.Names[i].Name, value)
		}
	case *ast.TypeSpec:
		structure, ok := spec.Type.(*ast.StructType)
		if !ok {
			return
		}
		for _, field := range structure.Fields.List {
			if field.Tag != nil && len(field.Names) == 1 {
				add(spec.Name.Name+"."+field.Names[0].Name, field.Tag)
			}
		}
	}
}

// find returns the declaration of a name in a folder. If the folder itself has none, exactly one
// folder below it must, so that a declaration can move within a layer without a change here.
func (s source) find(folder, name string) (declaration, error) {
	var below []declaration
	for _, d := range s[name] {
		if d.folder == folder {
			return d, nil
		}
		if strings.HasPrefix(d.folder, folder+"/") {
			below = append(below, d)
		}
	}
	if len(below) != 1 {
		return declaration{}, fmt.Errorf("%s is declared %d times under %s", name, len(below), folder)
	}
	return below[0], nil
}

// constant returns the value of an integer constant.
func (s source) constant(folder, name string) (int64, error) {
	d, err := s.find(folder, name)
	if err != nil {
		return 0, err
	}
	n, exact := constant.Int64Val(constant.ToInt(s.evaluate(d.folder, d.value)))
	if !exact {
		return 0, fmt.Errorf("cannot evaluate %s in %s as an integer", name, d.folder)
	}
	return n, nil
}

// tag returns the number that a struct field's tag has for a key. The API enforces such tags.
func (s source) tag(folder, field, key string) (int64, error) {
	d, err := s.find(folder, field)
	if err != nil {
		return 0, err
	}
	tag := constant.StringVal(s.evaluate(d.folder, d.value))
	return strconv.ParseInt(reflect.StructTag(tag).Get(key), 10, 64)
}

// evaluate computes a constant expression of the package in a folder. Its result is an unknown
// value if the expression uses more than literals, operators, the package's own constants and
// importedConstants.
func (s source) evaluate(folder string, expr ast.Expr) constant.Value {
	switch expr := expr.(type) {
	case *ast.BasicLit:
		return constant.MakeFromLiteral(expr.Value, expr.Kind, 0)
	case *ast.ParenExpr:
		return s.evaluate(folder, expr.X)
	case *ast.Ident:
		if d, err := s.find(folder, expr.Name); err == nil {
			return s.evaluate(d.folder, d.value)
		}
	case *ast.SelectorExpr:
		if value, ok := importedConstants[fmt.Sprintf("%s.%s", expr.X, expr.Sel)]; ok {
			return value
		}
	case *ast.BinaryExpr:
		left, right := s.evaluate(folder, expr.X), s.evaluate(folder, expr.Y)
		if expr.Op != token.SHL {
			return constant.BinaryOp(left, expr.Op, right)
		}
		if bits, exact := constant.Uint64Val(right); exact {
			return constant.Shift(left, token.SHL, uint(bits))
		}
	}
	return constant.MakeUnknown()
}
