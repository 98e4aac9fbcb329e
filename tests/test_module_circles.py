"""The check for circles among a crate's modules finds them, however they are spelt, and nothing else."""

import pytest
from module_circles import main

ROOT = "mod a; mod b; pub use a::A; pub use b::*;"
A_USES_B = "use crate::b::B; pub struct A(B);"


def check(folder, files):
    for name, code in files.items():
        (folder / "src" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "src" / name).write_text(code)
    return main([str(folder)])


@pytest.mark.parametrize(
    "b",
    [
        "use crate::a::A;",
        "use crate::A;",
        "use crate::{a::{self as first, A as Alias}};",
        "use super::*; fn f(_: A) {}",
        "use crate::a; fn f(_: a::A) {}",
        "fn f() -> char { let _ = '\"'; crate::A::new(); '\"' }",
        "#[cfg(test)] mod tests { fn t() {} } impl crate::A {}",
    ],
)
def test_a_circle_is_found_and_named(tmp_path, capsys, b):
    assert check(tmp_path, {"lib.rs": ROOT, "a.rs": A_USES_B, "b.rs": f"pub struct B; {b}"}) == 1
    assert "uses b::B" in capsys.readouterr().err


@pytest.mark.parametrize(
    "b",
    [
        "",
        "/// See [`crate::A`].",
        'const TEXT: &str = r#"a "crate::A" b"#;',
        "use other::a::A; fn f(_: A) {}",
        "#[cfg(test)] mod tests { use crate::A; fn t() { A::new(); } }",
    ],
)
def test_comments_strings_tests_and_other_crates_make_none(tmp_path, b):
    assert check(tmp_path, {"lib.rs": ROOT, "a.rs": A_USES_B, "b.rs": f"pub struct B; {b}"}) == 0


def test_a_longer_circle_is_followed_through_a_glob_and_a_folder(tmp_path, capsys):
    files = {
        "main.rs": ROOT,
        "a.rs": "pub struct A(crate::B);",
        "b/mod.rs": "mod c; pub struct B(c::C);",
        "b/c.rs": "pub struct C(crate::A);",
    }
    assert check(tmp_path, files) == 1
    assert "b uses b::c::C" in capsys.readouterr().err


@pytest.mark.parametrize(("parent", "circles"), [("pub use child::Child;", 0), ("fn f(_: child::Child) {}", 1)])
def test_a_parent_may_re_export_a_child_that_uses_it_but_not_use_that_child(tmp_path, parent, circles):
    files = {"lib.rs": f"mod child; struct Shared; {parent}", "child.rs": "pub struct Child(super::Shared);"}
    assert check(tmp_path, files) == circles


def test_a_folder_with_no_crate_is_an_error(tmp_path):
    with pytest.raises(SystemExit):
        main([str(tmp_path)])
