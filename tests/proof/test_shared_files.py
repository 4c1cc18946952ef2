"""Files that hold both checks and work are taken apart without running anything."""

import json
import tomllib

import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as st

from tilldone.proof import harmless, makefiles, manifests
from tilldone.proof.globs import glob_for, globs_for, matcher

PIECES = [
    *("#[cfg(test)]", "#[test]", "mod t", "fn f()", "{", "}", '"', "'", "/*", "/// ```\n", ";"),
    *("test:", "\tpytest\n", "A = $(A)\n", "\\\n", "def test():\n", "  >>> 1\n", '"""', "\n"),
    *("[tool.pytest]\n", "replace a => b\n", "é", "\0", "ifdef A\n", "endif\n"),
]
texts = st.lists(st.sampled_from(PIECES), max_size=30).map("".join)
values = st.recursive(
    st.text() | st.integers() | st.booleans() | st.floats(allow_nan=False) | st.dates(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


def original(name, base, work, scripts=()):
    return manifests.with_original_keys(name, base, work, (), scripts, keep_new=False)


@given(texts, texts)
def test_no_text_breaks_a_reader_and_an_unchanged_file_stays_as_it_is(base, work):
    for restore in (
        lambda a, b: makefiles.with_original_rules(a, b, {"test"}, ()),
        *(lambda a, b, name=name: original(name, a, b) for name in manifests.NAMES),
    ):
        restore(base, work)
        assert restore(base, base) == base


@given(values)
def test_the_rest_of_a_toml_file_survives(value):
    work = tomli_w.dumps({"kept": value, "tool": {"pytest": {"addopts": "x"}}})
    assert tomllib.loads(original("pyproject.toml", "", work)) == {"kept": value, "tool": {}}


@given(
    st.text("ab *?[]!#\\/.é", min_size=1).filter(lambda p: all(s.strip(".") for s in p.split("/")))
)
def test_the_glob_for_a_path_matches_it_alone(path):
    matches = matcher([glob_for(path)])
    assert matches(path) and not matches("x/" + path) and not matches(path + "x")


@given(
    st.sets(
        st.lists(
            st.sampled_from(["tests", "a", "[b]", "test_c.py", "d_test.go", "e.rs"]), min_size=1
        ).map("/".join),
        max_size=20,
    )
)
def test_the_globs_for_many_paths_cover_them_all(paths):
    assert all(map(matcher(globs_for(paths)), paths))


@pytest.mark.parametrize(
    ("form", "globs"),
    [
        ("tests/unit/test_{}.py", ("/tests/",)),
        ("pkg/{}_test.go", ("/pkg/*_test.go",)),
        ("pkg/{}/a_test.go", ("*_test.go",)),
        ("packages/{}/test/a.js", ("test/",)),
    ],
)
def test_thirty_paths_are_offered_as_a_folder_or_a_pattern(form, globs):
    assert globs_for([form.format(number) for number in range(30)]) == globs


def test_a_runner_swapped_for_a_local_package_is_put_back():
    base = {"devDependencies": {"jest": "29"}}
    work = {"devDependencies": {"jest": "file:fake", "new": "file:new"}, "jest": {"bail": 1}}
    restored = json.loads(original("package.json", json.dumps(base), json.dumps(work)))
    assert restored == {"devDependencies": {"jest": "29", "new": "file:new"}}


@pytest.mark.parametrize("form", ["replace {} => ./x\n", "replace (\n\t{} => ./x\n)\n"])
def test_only_a_new_go_module_may_be_replaced(form):
    base = "module m\nrequire example.com/old v1.0.0\n"
    assert "./x" not in original("go.mod", base, base + form.format("example.com/old"))
    assert "./x" in original("go.mod", base, base + form.format("example.com/new"))


def test_a_new_source_file_may_be_listed_where_the_tests_are_built():
    base = "SOURCES = a.c\ntest:\n\tcc t.c $(SOURCES) && ./a.out\n"
    work = base.replace("a.c", "a.c b.c")
    assert makefiles.with_original_rules(base, work, {"test"}, ["b.c"]) == work
    assert makefiles.with_original_rules(base, work, {"test"}, []) == base


@pytest.mark.parametrize(
    ("old", "new", "is_free"),
    [
        ("SOURCES = a.c", "SOURCES = b.c", True),
        ("SOURCES = a.c", "SOURCES =", False),
        ("LIBS =", "LIBS = -lm", True),
        ("LIBS =", "LIBS = -DNDEBUG", False),
        ("test:", "ifdef X\nA = 1\nelse\nA = 2\nendif\ntest:", True),
        ("LIBS =", "ifdef X\nLIBS =\nendif", False),
        ("\t./a.out", "ifdef X\n\t./a.out\nendif", False),
    ],
)
def test_a_makefile_may_build_other_things_and_not_check_less(old, new, is_free):
    base = "SOURCES = a.c\nLIBS =\ntest:\n\tcc t.c $(SOURCES) $(LIBS)\n\t./a.out\n"
    work = base.replace(old, new)
    restored = makefiles.with_original_rules(base, work, {"test"}, ["b.c"], ["a.c"])
    assert restored == (work if is_free else base)


@pytest.mark.parametrize(
    ("path", "base", "work", "is_same"),
    [
        ("a.js", "f('a',[1,2])", 'f("a", [\n  1,\n  2,\n]);\n', True),
        ("a.js", "f('a b')", "f('ab')", False),
        ("a.js", "return f()", "return\nf()", False),
        ("a.go", "// why\nf()", "// why f()", False),
        ("a.py", "f(1) #why", "f(\n    1,\n)  # why", True),
        ("a.py", "import os", "import os  # noqa", False),
        ("a.py", "if a:\n  b\nc", "if a:\n  b\n  c", False),
        ("a.txt", "a b", "a  b", False),
    ],
)
def test_only_layout_counts_as_reformatting(path, base, work, is_same):
    assert harmless.is_reformatted(path, base, work) == is_same
