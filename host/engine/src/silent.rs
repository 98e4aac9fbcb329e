//! `NO_REPLY`: as a reply's first whole word, in any case, it silences the reply; after real text
//! it is stripped. One filter serves streams and whole replies, so the two cannot disagree.

const TOKEN: &str = "NO_REPLY";
/// Wrappers that models put around the token, without their spaces and quotes.
const OPENINGS: [&str; 2] = ["", "action:"];
/// Marks that may stand around the token at the end of a reply.
const BEFORE: [char; 5] = ['*', '`', '"', '(', '['];
const AFTER: [char; 7] = ['*', '`', '"', ')', ']', '.', '!'];
/// A model can loop on blanks or on the token. Past this many bytes, they are looked at only when they have doubled.
const LONG_HOLD: usize = 256;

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
    /// Whether the text delivered so far ends inside a word.
    in_word: bool,
    /// How much was held after the last look at it.
    undelivered: usize,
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
        if self.undelivered > LONG_HOLD && self.held.len() < 2 * self.undelivered {
            return String::new();
        }
        if self.state == State::Undecided {
            self.state = opening(&self.held, false);
        }
        let end = if self.state == State::Speaking { self.trailing_token(false) } else { 0 };
        let ready: String = self.held.drain(..end).collect();
        self.undelivered = self.held.len();
        self.in_word = ready.chars().next_back().map_or(self.in_word, is_word);
        ready
    }

    /// What is left to deliver at the end of the reply.
    pub fn finish(self) -> String {
        let speaks = self.state == State::Speaking
            || self.state == State::Undecided && opening(&self.held, true) == State::Speaking;
        if speaks { self.held[..self.trailing_token(true)].to_owned() } else { String::new() }
    }

    /// Where the tokens at the end of the held text start, with the spaces before them. Until the
    /// reply has ended, spaces and the start of a token count too.
    fn trailing_token(&self, ended: bool) -> usize {
        let start_of = |word: &str, end: usize| {
            let (before, last) = self.held[..end].split_at_checked(end.checked_sub(word.len())?)?;
            let is_apart = !before.chars().next_back().map_or(self.in_word, is_word);
            (is_apart && last.eq_ignore_ascii_case(word)).then_some(before.len())
        };
        let without = |marks: &[char], end: usize| self.held[..end].trim_end_matches(marks).trim_end().len();
        let mut end = self.held.len();
        if !ended {
            let partial = (1..TOKEN.len()).rev().find_map(|length| start_of(&TOKEN[..length], end));
            end = without(&BEFORE, partial.unwrap_or(end));
        }
        while let Some(start) = start_of(TOKEN, self.held[..end].trim_end().trim_end_matches(AFTER).len()) {
            end = without(&BEFORE, start);
        }
        end
    }
}

fn is_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn opening(text: &str, ended: bool) -> State {
    let text = text.trim_start_matches(|c: char| !c.is_alphanumeric());
    let mut verdicts = OPENINGS.iter().map(|wrapper| {
        let mut rest = text.chars();
        for (matched, wanted) in wrapper.chars().chain(TOKEN.chars()).enumerate() {
            // Spaces and quotes may stand within the wrapper and after it, but not within the token.
            match rest.find(|c| matched > wrapper.len() || !matches!(c, ' ' | '"' | '\'')) {
                Some(found) if found.eq_ignore_ascii_case(&wanted) => {}
                None if !ended => return State::Undecided,
                _ => return State::Speaking,
            }
        }
        // The token doubled with no gap counts as a word of its own.
        match rest.as_str().trim_start_matches('_') {
            rest if rest.get(..TOKEN.len()).is_some_and(|next| next.eq_ignore_ascii_case(TOKEN)) => State::Silent,
            rest if !ended && TOKEN.get(..rest.len()).is_some_and(|start| start.eq_ignore_ascii_case(rest)) => {
                State::Undecided
            }
            rest if rest.starts_with(|c| is_word(c) || c == '@') => State::Speaking,
            _ => State::Silent,
        }
    });
    verdicts.find(|verdict| *verdict != State::Speaking).unwrap_or(State::Speaking)
}
