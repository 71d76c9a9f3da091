"""Moving the tests inside a source file from one version of it to another."""

import pytest

from workers.coding import inline_tests

# Each has CODE and TEST in it, which a version replaces by a number.
FILES = {
    "a test module": ("a.rs", "fn f() -> u8 { CODE }\n#[cfg(test)]\nmod tests { #[test] fn t() { g(TEST); } }\n"),
    "a condition": ("a.rs", '#[cfg(all(unix, test, feature = "x"))]\nconst A: u8 = TEST;\nconst B: u8 = CODE;\n'),
    "a nested test": ("a.rs", "mod a { mod b { fn f() { CODE; } /// Why.\n#[tokio::test]\nasync fn t() { TEST; } } }"),
    "a method": ("a.rs", "impl A { #[cfg(test)] fn t() { TEST; } fn f() { CODE; } }"),
    "a statement": ("a.rs", "fn f() -> u8 { #[cfg(test)] return TEST; CODE }"),
    "a field": ("a.rs", "struct A { #[cfg(test)] a: [u8; TEST], b: [u8; CODE] }"),
    "a macro for tests": ("a.rs", "#[cfg(test)] macro_rules! m { () => { TEST } }\nmod user;\nconst B: u8 = CODE;"),
    "an inner condition": ("a.rs", "const B: u8 = CODE; mod t { #![cfg(test)] const A: u8 = TEST; }"),
    "not only for tests": ("a.rs", "#[cfg(any(test, unix))] fn f() { CODE; } #[test] fn t() { TEST; }"),
    "never for tests": ("a.rs", "#[cfg(not(test))] fn f() { CODE; } #[test] fn t() { TEST; }"),
    "a doc example": ("a.rs", "impl A {\n/// ```\n/// g(TEST);\n/// ```\n#[inline]\npub fn f() { CODE; } }"),
    "an indented example": ("a.rs", "/// Use:\n///\n///     g(TEST);\npub fn f() { CODE; }"),
    "a block comment": ("a.rs", "/**\n * ```\n * g(TEST);\n * ```\n */\npub fn f() { CODE; }"),
    "the crate's example": ("a.rs", "//! ```\n//! g(TEST);\n//! ```\n#![no_std]\npub fn f() { CODE; }"),
    "a doctest": (
        "a.py",
        'class A:\n    def é(self):\n        """\n        >>> g()\n        TEST\n        """\n        CODE\n',
    ),
    "a module's doctest": ("a.py", '\ufeff""">>> TEST"""\r\nx = CODE\r\n'),
    "vitest": ("a.ts", "export const a = CODE\n\nif (import.meta.vitest) {\n  it('a', () => TEST)\n}\n"),
}


def swap(path, source, other):
    result = inline_tests.with_tests_of(path, source.encode(), other.encode())
    return result if result is None else result.decode()


@pytest.mark.parametrize(("path", "template"), FILES.values(), ids=FILES)
def test_the_code_of_one_version_gets_the_tests_of_another(path, template):
    def version(code, test):
        return template.replace("CODE", str(code)).replace("TEST", str(test))

    assert swap(path, version(1, 3), version(2, 4)).split() == version(1, 4).split()
    assert swap(path, version(1, 3), version(2, 3)) == version(1, 3)
    assert swap(path, version(1, 3), version(1, 4)) == version(1, 4)


@pytest.mark.parametrize(
    ("path", "bare", "tested"),
    [
        ("a.rs", "fn f() { CODE; }\n", "fn f() { CODE; }\n\n#[cfg(test)]\nmod tests;\n"),
        ("a.rs", "/// .\nfn f() { CODE; }\n", "/// ```\n/// f()\n/// ```\nfn f() { CODE; }\n"),
        ("a.py", 'def f():\n    ""\n    CODE\n', 'def f():\n    ">>> f()"\n    CODE\n'),
        ("a.js", "f(CODE)\n", "f(CODE)\nif (import.meta.vitest) {\n  g()\n}\n"),
    ],
)
def test_tests_are_added_and_removed(path, bare, tested):
    for source, other in [(bare, tested), (tested, bare)]:
        source, same_code = source.replace("CODE", "1"), other.replace("CODE", "1")
        assert swap(path, source, other.replace("CODE", "2")).split() == same_code.split()
        assert swap(path, source, same_code) == same_code


@pytest.mark.parametrize("source", ["class A: x = 1", "class A:\n\t@property\n\tdef x(self): pass"])
def test_a_doctest_is_given_to_code_with_no_docstring(source):
    names = {}
    exec(swap("a.py", source, 'class A:\n    ">>> A()"\n'), names)
    assert (names["A"].__doc__, hasattr(names["A"], "x")) == (">>> A()", True)


def test_the_tests_of_what_is_not_there_are_left_out():
    more = "fn f() {}\n/// ```\n/// g()\n/// ```\nfn g() {}\nmod m { #[test] fn t() {} }"
    assert swap("a.rs", "fn f() {}", more) == "fn f() {}"
    assert swap("a.py", "x = 1", 'def g(): ">>> g()"') == "x = 1"


def test_spaces_in_a_string_are_code():
    source, other = (f'const A: &str = "{gap}"; #[test] fn t() {{ {len(gap)}; }}' for gap in (" ", "  "))
    assert swap("a.rs", source, other).split('"')[1] == " "


def test_a_file_that_is_all_tests_is_replaced():
    assert swap("a.rs", "#![cfg(test)] fn a() {}", "#![cfg(test)] fn b() {}") == "#![cfg(test)] fn b() {}"


@pytest.mark.parametrize(
    ("path", "template"),
    [
        ("a.rs", b"const A: u8 = CODE; proptest! { #[test] fn t(x in 0..TEST) {} }"),
        ("a.rs", b"macro_rules! m { () => {\n/// ```\n/// TEST\n/// ```\nfn f() { CODE; } } }"),
        ("a.rs", b"const A: u8 = CODE; #[cfg(test)] mod t { fn t() { TEST; } fn f() {}"),
        ("a.py", b'def f(:\n    """\n    >>> TEST\n    """\n    CODE'),
        ("a.py", b'# \xff\n"""\n>>> TEST\n"""\nCODE'),
        ("a.ts", b"f(CODE)\nif (import.meta.vitest) { g(TEST) }\nh()"),
    ],
)
def test_tests_that_cannot_be_separated_matter_only_if_they_differ(path, template):
    source = template.replace(b"CODE", b"1")
    assert inline_tests.with_tests_of(path, source, template.replace(b"CODE", b"2")) == source
    assert inline_tests.with_tests_of(path, source, source.replace(b"TEST", b"2")) is None


@pytest.mark.parametrize("path", ["a.rs", "a.py", "a.ts", "a.c"])
@pytest.mark.parametrize("source", [b"", b"\xff\x00 }{ fn (", b"(" * 5000])
def test_a_file_with_no_tests_is_kept_whatever_it_holds(path, source):
    assert inline_tests.with_tests_of(path, source, b"x") == source


def test_the_files_of_test_modules():
    source = b'mod code; #[cfg(test)] mod t; #[cfg(test)] #[path = "../x.rs"] mod x; #[cfg(test)] mod a { mod b; }'
    found = inline_tests.test_files_of("src/lib.rs", source)
    assert found == ["src/t.rs", "src/t/mod.rs", "x.rs", "src/a/b.rs", "src/a/b/mod.rs"]
    assert inline_tests.test_files_of("src/m.rs", b"mod t;", test_only=True) == ["src/m/t.rs", "src/m/t/mod.rs"]
    assert inline_tests.test_files_of("m.py", source) == []
