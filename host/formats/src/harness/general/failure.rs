//! How tools in general say that they have failed.

const OPENINGS: [&str; 5] = ["error:", "error ", "fatal:", "traceback (", "{\"error\""];
/// A shell tool states its exit code in a short header, or on its last line.
const HEADER_LINES: usize = 4;

pub(super) fn is_reported_in(text: &str) -> bool {
    let text = text.trim();
    let opens_with = |words: &str| text.get(..words.len()).is_some_and(|start| start.eq_ignore_ascii_case(words));
    OPENINGS.into_iter().any(opens_with)
        || text.lines().take(HEADER_LINES).chain(text.lines().next_back()).any(is_bad_exit)
}

fn is_bad_exit(line: &str) -> bool {
    let code = ["Exit code", "exited with code"].iter().find_map(|words| line.split_once(words));
    code.and_then(|(_, code)| code.trim_matches([':', ' ', '.']).parse::<i32>().ok()).is_some_and(|code| code != 0)
}
