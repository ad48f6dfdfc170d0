package ramet_test

import (
	"go/ast"
	"go/token"
	"go/types"
	"strings"
	"testing"
)

// An if or a switch may start with a statement only to set what it then tests. Any other statement
// there is easy to miss, and belongs on a line of its own.
func TestNoStatementHidesInACondition(t *testing.T) {
	for _, file := range sourceFiles(t) {
		ast.Inspect(file.syntax, func(node ast.Node) bool {
			if first, tested := splitCondition(node); first != nil && !setsAny(first, tested) {
				t.Errorf("%s: give this statement a line of its own", file.lines.Position(first.Pos()))
			}
			return true
		})
	}
}

// splitCondition returns the statement that an if or a switch starts with, and the expressions that it tests.
func splitCondition(node ast.Node) (first ast.Stmt, tested []ast.Expr) {
	switch node := node.(type) {
	case *ast.IfStmt:
		return node.Init, []ast.Expr{node.Cond}
	case *ast.SwitchStmt:
		if node.Tag != nil {
			tested = append(tested, node.Tag)
		}
		for _, clause := range node.Body.List {
			tested = append(tested, clause.(*ast.CaseClause).List...)
		}
		return node.Init, tested
	}
	return nil, nil
}

// setsAny reports whether a statement is a plain assignment to something that one of the expressions has.
func setsAny(statement ast.Stmt, expressions []ast.Expr) bool {
	assignment, ok := statement.(*ast.AssignStmt)
	if !ok || assignment.Tok != token.DEFINE && assignment.Tok != token.ASSIGN {
		return false
	}
	set := map[string]bool{}
	for _, target := range assignment.Lhs {
		set[types.ExprString(target)] = true
	}
	for _, expression := range expressions {
		for node := range ast.Preorder(expression) {
			if part, ok := node.(ast.Expr); ok && set[types.ExprString(part)] {
				return true
			}
		}
	}
	return false
}

// A part that embeds another offers all of that part's methods and fields as its own, so nobody can tell
// what it depends on. Parts are held by pointer, so embedded pointers are refused.
func TestNoPartOfTheEngineEmbedsAnother(t *testing.T) {
	for _, file := range sourceFiles(t) {
		if !within(file.pkg(), "internal/engine") || file.isTest() || strings.HasSuffix(file.pkg(), "test") {
			continue
		}
		for node := range ast.Preorder(file.syntax) {
			if structure, ok := node.(*ast.StructType); ok {
				for _, field := range structure.Fields.List {
					if len(field.Names) == 0 && isPointerIntoEngine(field.Type) {
						t.Errorf("%s: give this field a name", file.lines.Position(field.Pos()))
					}
				}
			}
		}
	}
}

func isPointerIntoEngine(fieldType ast.Expr) bool {
	name, isPointer := strings.CutPrefix(types.ExprString(fieldType), "*")
	pkg, _, isImported := strings.Cut(name, ".")
	return isPointer && (!isImported || pkg == "engine" || place("internal/engine/"+pkg) >= 0)
}
