//! Finds the files that a shell command plainly reads or changes. It runs nothing, so a path that is
//! worked out at run time is not found.

use std::sync::LazyLock;

use regex::Regex;
use tersely_transcript::Act;

/// A quoted string, an operator, or a run of anything else. Adjacent strings and runs are one word.
static WORD: LazyLock<Regex> = LazyLock::new(|| {
    let word = r#"(?:'[^']*'|"(?:[^"\\]|\\.)*"|\\.|[^ \t\n'"\\;&|<>()])+"#;
    Regex::new(&format!(r"(?s)[0-9&]?>[>&]?|<<-?|[<;&|()\n]|{word}")).expect("the pattern is valid")
});

/// How an inline Python or Node script writes a file whose path it spells out.
static SCRIPTED_WRITE: LazyLock<Regex> = LazyLock::new(|| {
    let path = r#"['"]([^'"\n]+)['"]"#;
    Regex::new(&format!(r#"open\({path}, *['"][wa]|Path\({path}\)\.write_|writeFile(?:Sync)?\({path}"#))
        .expect("the pattern is valid")
});

pub(super) fn files(script: &str) -> Vec<Act> {
    let written = SCRIPTED_WRITE.captures_iter(script).filter_map(|found| found.iter().skip(1).flatten().next());
    let mut acts: Vec<_> = written.map(|path| Act::Change(path.as_str().into())).collect();
    let (mut from, mut command, mut operator, mut here_document) = (0, Vec::new(), "", None);
    while let Some(found) = WORD.find_at(script, from) {
        from = found.end();
        let word = found.as_str();
        match (word, std::mem::take(&mut operator)) {
            (";" | "&" | "|" | "(" | ")" | "\n", _) => acts.extend(of_command(&std::mem::take(&mut command))),
            _ if word.ends_with(['<', '>']) || word.ends_with(">&") || word == "<<-" => operator = word,
            (_, ">" | ">>" | "1>" | "&>") => acts.push(Act::Change(unquoted(word))),
            (_, "<<" | "<<-") => here_document = Some(unquoted(word)),
            (_, "") => command.push(unquoted(word)),
            _ => {}
        }
        if let Some(end) = here_document.take_if(|_| word == "\n") {
            let lines = script[from..].split_inclusive('\n');
            from += lines.take_while(|line| line.trim() != end).map(str::len).sum::<usize>();
        }
    }
    acts.extend(of_command(&command));
    acts.retain(|act| matches!(act, Act::Read(path) | Act::Change(path) if is_plain_path(path)));
    acts
}

fn of_command(words: &[String]) -> Vec<Act> {
    let Some((program, words)) = words.split_first() else { return Vec::new() };
    let is_in_place = words.iter().any(|word| word.starts_with("-i") || word == "-pi" || word == "--in-place");
    let operands: Vec<_> = words.iter().filter(|word| !word.starts_with('-') && !word.is_empty()).cloned().collect();
    let (act, skipped): (fn(String) -> Act, usize) = match program.as_str() {
        "cat" | "head" | "tail" | "nl" => (Act::Read, 0),
        // The first operand is the program.
        "sed" | "perl" if is_in_place => (Act::Change, 1),
        "sed" => (Act::Read, 1),
        "tee" | "touch" | "rm" | "mv" => (Act::Change, 0),
        "cp" => (Act::Change, operands.len().saturating_sub(1)),
        _ => return Vec::new(),
    };
    operands.into_iter().skip(skipped).map(act).collect()
}

fn unquoted(word: &str) -> String {
    word.replace(['\'', '"'], "")
}

fn is_plain_path(path: &str) -> bool {
    path.contains(char::is_alphabetic)
        && path.contains(['.', '/'])
        && !path.starts_with("/dev/")
        && !path.contains(['$', '*', '`', '{', '^', '|', ';'])
}
