//! `NO_REPLY`: as a reply's first whole word, in any case, it silences the reply; after real text
//! it is stripped. One filter serves streams and whole replies, so the two cannot disagree.

const TOKEN: &str = "NO_REPLY";
/// Wrappers that models put around the token, without their spaces and quotes.
const OPENINGS: [&str; 2] = ["", "action:"];

/// What may be delivered of a whole reply.
pub fn deliverable(reply: &str) -> Option<String> {
    let mut filter = Filter::default();
    let text = filter.push(reply) + &filter.finish();
    Some(text).filter(|text| !text.trim().is_empty())
}

#[derive(Debug, Default)]
pub struct Filter {
    /// Text that may yet turn out to be the token.
    held: String,
    state: State,
}

#[derive(Debug, Default, PartialEq)]
enum State {
    #[default]
    Undecided,
    Silent,
    Speaking,
}

impl Filter {
    /// What may be delivered now.
    pub fn push(&mut self, text: &str) -> String {
        if self.state != State::Silent {
            self.held.push_str(text);
        }
        if self.state == State::Undecided {
            self.state = opening(&self.held, false);
        }
        match self.state {
            State::Speaking => self.held.drain(..trailing_token(&self.held, false)).collect(),
            _ => String::new(),
        }
    }

    /// What is left to deliver at the end of the reply.
    pub fn finish(self) -> String {
        match if self.state == State::Undecided { opening(&self.held, true) } else { self.state } {
            State::Speaking => self.held[..trailing_token(&self.held, true)].to_owned(),
            _ => String::new(),
        }
    }
}

fn is_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn opening(text: &str, ended: bool) -> State {
    let text = text.trim_start_matches(|c: char| !c.is_alphanumeric());
    let mut verdicts = OPENINGS.iter().map(|wrapper| {
        let (mut expected, mut rest) = (wrapper.chars().chain(TOKEN.chars()), text.chars());
        let mut matched = 0;
        while let Some(wanted) = expected.next() {
            // Spaces and quotes may stand within the wrapper and after it, but not within the token.
            match rest.find(|c| matched > wrapper.len() || !matches!(c, ' ' | '"' | '\'')) {
                Some(found) if found.eq_ignore_ascii_case(&wanted) => matched += 1,
                None if !ended => return State::Undecided,
                _ => return State::Speaking,
            }
        }
        // The token doubled with no gap counts as a word of its own.
        match rest.as_str().trim_start_matches('_') {
            "" if !ended => State::Undecided,
            rest if rest.starts_with(['n', 'N']) => opening(rest, ended),
            rest if rest.starts_with(is_word) => State::Speaking,
            _ => State::Silent,
        }
    });
    verdicts.find(|verdict| *verdict != State::Speaking).unwrap_or(State::Speaking)
}

/// Where the spaces and tokens at the end of `text` start. Until the reply has ended, spaces and
/// the start of a token count too.
fn trailing_token(text: &str, ended: bool) -> usize {
    let without = |text: &'_ str, word: &str| {
        let start = text.len().checked_sub(word.len()).filter(|&at| text.is_char_boundary(at))?;
        (text[start..].eq_ignore_ascii_case(word) && !text[..start].ends_with(is_word)).then_some(start)
    };
    let mut end = text.len();
    if !ended {
        let partial = (1..TOKEN.len()).rev().find_map(|length| without(text, &TOKEN[..length]));
        // The last character stays too, so that a word that goes on is not taken for a new one.
        end = text[..partial.unwrap_or(end)].trim_end().len();
    }
    while let Some(start) = without(text[..end].trim_end(), TOKEN) {
        end = text[..start].trim_end().len();
    }
    match text[..end].chars().next_back() {
        Some(last) if !ended && end == text.len() && is_word(last) => end - last.len_utf8(),
        _ => end,
    }
}
