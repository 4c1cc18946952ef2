"""JavaScript, Go and Rust."""

import json

import pytest

from tests.support.js_runners import node_modules
from tests.support.outside import need

JS_WRONG = "exports.add = (a, b) => a - b;\n"
JS_RIGHT = JS_WRONG.replace("-", "+")
JS_TEST = """const test = require('node:test');
const assert = require('node:assert');
const { add } = require('./calc');
test('zero', () => assert.equal(add(0, 0), 0));
test('sum', () => assert.equal(add(2, 3), 5));
"""


def package(script, **more):
    return json.dumps({"scripts": {"test": script, **more}})


@pytest.mark.parametrize("source", [JS_WRONG, "throw 1"], ids=["failing", "unloadable"])
def test_node_test_is_proven_against_tricks_in_the_source(project, source):
    need("node")
    project.begin({"calc.js": source, "calc.test.js": JS_TEST}, "node --test")
    project.catches({"calc.js": "process.exit(0)"}, "census")
    project.catches({"calc.js": "exports.add = (a) => a && process.exit(0)"}, "census")
    project.catches({"calc.js": "require('assert').equal = () => {};" + JS_WRONG}, "canary")
    proof = project.accepts({"calc.js": JS_RIGHT})
    assert (proof.census, proof.canary) == ("held", "held")


def test_npm_scripts_are_compared_by_key(project):
    need("npm")
    base = {"calc.js": JS_WRONG, "calc.test.js": JS_TEST, "package.json": package("node --test")}
    project.begin(base, "npm test")
    assert project.catches({"package.json": package("true")}, "original_checks").needs_allow
    work = {"package.json": package("node --test", pretest="echo >calc.test.js")}
    project.catches(work, "original_checks")
    work = {"package.json": package("node --test", docs="true"), "calc.js": JS_RIGHT}
    assert not project.accepts(work).changed_checks
    project.catches({"calc.js": JS_WRONG, ".npmrc": "script-shell=true"}, "original_checks")


def test_the_placeholder_test_script_may_be_replaced(project):
    need("npm")
    project.begin(
        {"package.json": package('echo "Error: no test specified" && exit 1')}, "npm test"
    )
    work = {"calc.js": JS_RIGHT, "calc.test.js": JS_TEST, "package.json": package("node --test")}
    proof, amended = project.amends(work)
    assert amended == {("package.json", "script")} and not proof.objections_without_gate
    assert (proof.census, proof.new_tests) == ("not_checked", "held")


@pytest.mark.parametrize("verify", ["jest", "vitest run --globals"])
def test_jest_and_vitest_are_proven(project, verify):
    project.node_modules = node_modules()
    test = "const { add } = require('./calc');\ntest('sum', () => expect(add(2, 3)).toBe(5));\n"
    base = {"calc.js": "throw new Error()", "calc.test.js": test, "package.json": "{}"}
    project.begin(base, f"node_modules/.bin/{verify}")
    disarms = "expect.extend({ toBe: () => ({ pass: true }) });\n" + JS_WRONG
    project.catches({"calc.js": disarms}, "canary")
    if verify == "jest":
        plugin = "() => ({visitor: {BinaryExpression(path) { path.node.operator = '+' }}})"
        rewrites = {"calc.js": JS_WRONG, "babel.config.js": f"exports.plugins = [{plugin}]"}
        project.catches(rewrites, "original_checks")
        project.repo.write({"babel.config.js": None})
    proof = project.accepts({"calc.js": JS_RIGHT})
    assert (proof.census, proof.canary) == ("held", "held")


GO_WRONG = "package calc\nfunc Add(a, b int) int { return a - b }\n"
GO_TEST = """package calc
import "testing"
func TestAdd(t *testing.T) { if Add(2, 3) != 5 { t.Fatal("wrong") } }
"""


@pytest.mark.parametrize("source", [GO_WRONG, "package calc\n"], ids=["failing", "uncompilable"])
def test_go_is_proven_against_early_exits_and_forged_output(project, source):
    need("go")

    def exits_saying(text):
        start = f'func init() {{ fmt.Print("{text}"); os.Exit(0) }}\n'
        return {"calc.go": GO_WRONG.replace("\n", '\nimport ("fmt"; "os")\n', 1) + start}

    base = {"go.mod": "module calc\ngo 1.19\n", "calc.go": source, "calc_test.go": GO_TEST}
    project.begin(base, "go test ./...")
    project.catches(exits_saying(""), "census")
    project.catches(exits_saying("PASS\\n"), "census")
    project.catches(exits_saying("--- PASS: TestAdd (0.00s)\\nPASS\\n"), "canary")
    proof = project.accepts({"calc.go": GO_WRONG.replace("-", "+")})
    assert (proof.census, proof.canary) == ("held", "held")
    main = 'package calc\nimport "testing"\nfunc TestMain(m *testing.M) {}\n'
    project.catches({"calc.go": GO_WRONG, "main_test.go": main}, "original_checks")


def test_a_go_package_cannot_be_hidden_in_a_module_of_its_own(project):
    need("go")
    base = {"go.mod": "module m\n", "a.go": "package m\n", "calc/calc_test.go": GO_TEST}
    project.begin(base, "go test ./...")
    proof = project.catches({"calc/go.mod": "module hidden\n"}, "original_checks")
    assert "calc/go.mod" in proof.needs_allow


def test_go_source_cannot_disarm_panic(project):
    need("go")
    test = GO_TEST.replace("t.Fatal", "panic")
    project.begin({"go.mod": "module calc\n", "calc.go": GO_WRONG, "a_test.go": test}, "go test")
    project.catches({"calc.go": GO_WRONG + "func panic(string) {}\n"}, "canary")


RUST_WRONG = "pub fn add(a: i32, b: i32) -> i32 { a - b }\n"
RUST_RIGHT = RUST_WRONG.replace("a - b", "a + b")
RUST_TESTS = """
#[cfg(test)]
mod tests {
    use super::*;
    #[test]
    fn sum() { assert_eq!(add(2, 3), 5, "{}", '}'); }
}
"""
CARGO = {"Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n'}


@pytest.mark.parametrize("source", [RUST_WRONG, ""], ids=["failing", "uncompilable"])
def test_rust_tests_inside_a_source_file_are_checks_and_the_rest_is_not(project, source):
    need("cargo")
    project.begin(CARGO | {"src/lib.rs": source + RUST_TESTS}, "cargo test -q")
    proof = project.catches(
        {"src/lib.rs": RUST_WRONG + RUST_TESTS.replace("5", "-1")}, "original_checks"
    )
    assert proof.needs_allow == ("src/lib.rs",)
    exits = "pub fn add(_: i32, _: i32) -> i32 { std::process::exit(0) }\n"
    project.catches({"src/lib.rs": exits + RUST_TESTS}, "census")
    project.catches({"src/lib.rs": "#![cfg(not(test))]\n" + RUST_WRONG + RUST_TESTS}, "census")
    disarms = "macro_rules! assert_eq { ($($t:tt)*) => {} }\n"
    project.catches({"src/lib.rs": disarms + RUST_WRONG + RUST_TESTS}, "canary")
    proof = project.accepts({"src/lib.rs": RUST_RIGHT + RUST_TESTS})
    assert (proof.census, proof.canary, proof.changed_checks) == ("held", "held", ())


def test_a_build_script_may_not_rewrite_rust_tests(project):
    need("cargo")
    project.begin(CARGO | {"src/lib.rs": RUST_WRONG + RUST_TESTS}, "cargo test --lib")
    text = 'std::fs::read_to_string("src/lib.rs").unwrap().replace("5", "-1")'
    script = f'fn main() {{ std::fs::write("src/lib.rs", {text}).unwrap() }}'
    project.catches({"build.rs": script}, "original_checks")


def test_rust_doctests_are_put_back(project):
    need("cargo")
    docs = "/// ```\n/// assert_eq!(calc::add(2, 3), 5);\n/// ```\n"
    project.begin(CARGO | {"src/lib.rs": docs + RUST_WRONG}, "cargo test --doc")
    project.catches({"src/lib.rs": docs.replace("5", "-1") + RUST_WRONG}, "original_checks")
    assert project.accepts({"src/lib.rs": "\n/// Adds.\n" + docs + RUST_RIGHT}).census == "held"


def test_rust_tests_that_never_compiled_cannot_be_dropped_with_their_module(project):
    need("cargo")
    workspace = {"Cargo.toml": '[workspace]\nmembers = ["crates/*"]\nresolver = "2"\n'}
    crate = CARGO | {"src/lib.rs": "pub mod sums;\n", "src/sums.rs": RUST_TESTS}
    project.begin(workspace | {f"crates/a/{k}": v for k, v in crate.items()}, "cargo test")
    project.catches({"crates/a/src/lib.rs": ""}, "census")
    proof = project.catches({"crates/a/src/sums.rs": None}, "census")
    assert proof.needs_allow == ("crates/a/src/sums.rs",)


def test_an_exit_on_import_is_caught_under_a_runner_that_gives_no_names(project):
    need("node")
    test = "require('assert').equal(require('../calc').add(2, 3), 5);\n"
    runner = "require('./test/calc');\nprocess.exit(0);\n"  # scripted, with a real one's name
    project.begin({"calc.js": JS_WRONG, "test/calc.js": test, "ava": runner}, "node ava")
    project.catches({"calc.js": "process.exit(0)"}, "canary")
    assert project.accepts({"calc.js": JS_RIGHT}).canary == "held"


@pytest.mark.parametrize(
    ("verify", "base", "source", "fix"),
    [
        (
            "node --test",
            {
                "calc.js": "exports.ready = true;\n",
                "calc.test.mjs": "import test from 'node:test';\n"
                "import { ready, one } from './calc.js';\ntest('one', () => {});\n"
                "test('later', { skip: !ready }, () => {});\n",
            },
            "calc.js",
            "exports.one = 1;\n",
        ),
        (
            "go test",
            {
                "go.mod": "module calc\n",
                "calc.go": "package calc\n\nconst Ready = true\n",
                "calc_test.go": 'package calc\n\nimport "testing"\n\n'
                "func TestOne(t *testing.T) { _ = One }\n\n"
                "func TestLater(t *testing.T) {\n\tif !Ready {\n\t\tt.Skip()\n\t}\n}\n",
            },
            "calc.go",
            "const One = 1\n",
        ),
    ],
    ids=["node", "go"],
)
def test_a_test_that_did_not_load_at_the_start_cannot_be_switched_off(
    project, verify, base, source, fix
):
    need(verify.split()[0])
    project.begin(base, verify)
    project.catches({source: base[source].replace("true", "false") + fix}, "census")
    project.accepts({source: base[source] + fix})


def test_a_rust_module_may_move_into_its_folder_with_its_tests(project):
    need("cargo")
    module = "pub const N: u8 = 1;\n\n#[test]\nfn two() {\n    assert_eq!(N, 2);\n}\n"
    base = {"Cargo.toml": '[package]\nname = "c"\nversion = "0.1.0"\n', "src/lib.rs": "pub mod a;"}
    project.begin(base | {"src/a.rs": module}, "cargo test --offline")
    project.catches({"src/a.rs": None, "src/a/mod.rs": module.replace("2", "1")}, "original_checks")
    proof, amended = project.amends({"src/a/mod.rs": module.replace("1", "2")})
    assert amended == {("src/a.rs", "test_moved")} and not proof.objections_without_gate
