//! Tells from a provider's error what would help: compacting, waiting, asking for less, or nothing.
//!
//! Providers agree on neither status nor wording, so the rules match kinds of wording, in an order
//! that settles the overlaps: a quota that speaks of tokens is no overflow, and an overflow that
//! speaks of `max_tokens` is no output limit.

use std::sync::LazyLock;
use std::time::Duration;

use jiff::SignedDuration;
use regex::Regex;
use serde::Serialize;
use serde_json::Value;

use super::{ThinkingLevel, parse_json};

/// Some servers quote the whole request after their reason.
const MAX_MESSAGE_BYTES: usize = 1200;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorClass {
    ContextOverflow,
    PayloadTooLarge,
    RateLimit,
    OutputLimit,
    /// Signed or encrypted thinking was altered, is missing, or belongs to another conversation.
    Signature,
    Other,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Refusal {
    pub class: ErrorClass,
    /// For an overflow: the size of the request, with the output asked for where the provider adds it.
    pub tokens: Option<u32>,
    /// For an overflow: the window.
    pub limit: Option<u32>,
    /// The wait that the body asks for, if waiting that long would help.
    pub retry_after: Option<Duration>,
    /// The provider's own words, on one line.
    pub message: String,
}

/// Patterns over lower-case ASCII, compiled on first use. `#` stands for a number, which is captured.
macro_rules! patterns {
    ($name:ident: $($pattern:literal),+ $(,)?) => {
        static $name: LazyLock<Vec<Regex>> = LazyLock::new(|| [$($pattern),+].into_iter().map(compile).collect());
    };
}

fn compile(pattern: &str) -> Regex {
    let pattern = pattern.replace('#', r"([0-9]{1,3}(?:,[0-9]{3})+|[0-9]+)").replace(r"\b", r"(?-u:\b)");
    Regex::new(&pattern).expect("the pattern is valid")
}

patterns! { RATE:
    r"rate.?limit|too many requests|throttl|\b[tr]p[mdh]\b|(tokens?|requests?) (per|/) ?(sec|min|hour|day)",
    r"quota|resource.?exhausted|overloaded|high demand|please wait before",
}
patterns! { BILLING: r"credit balance|(more|no|of) credits|plan and billing|insufficient.(balance|funds|credits|quota)" }
patterns! { SIGNATURE:
    r"(invalid|missing|corrupted|bad|mismatch).{0,40}signature.{0,40}(thinking|thought|reasoning)",
    r"(thinking|thought|reasoning).{0,60}signature|signature.{0,30}(thinking|reasoning) block",
    r"expected (thinking|redacted_thinking)|must start with a thinking block|thinking blocks?.{0,80}(modified|different)",
    r"encrypted.(content|reasoning).{0,120}(verif|decrypt|invalid|pars)|invalid.encrypted.content",
    r"without its required (reasoning|following) item|item with id rs_[^ ]* not found",
}
patterns! { OUTPUT:
    r"max(imum)?.?(new|output|completion)?.?tokens[^.+]{0,30}(is too (large|big|high)|must be (less|at most|<=|between|no more))",
    r"max_(completion_|output_)?tokens:? \(?# ?\)? ?(>|exceeds|is greater)|(invalid|range of) max_?(completion_|output_)?tokens",
    r"(maximum|max) (allowed )?(number of )?(output|completion) tokens|at most # (completion|output) tokens",
    r"maxoutputtokens|maximum tokens you requested exceeds|max_(completion_|output_)?tokens.{0,60}(above maximum|less than or equal)",
}
patterns! { WITH_INPUT:
    r"(input|prompt|messages?)[a-z_ ]{0,16}(\+|and|plus) max",
    r"(request has|prompt contains|prompt has|messages resulted in) |# (input|prompt) tokens|in (the|your) (messages|prompt)",
}
patterns! { WINDOW:
    r"context.?(length|window|size|limit|overflow|exceeded|is full)|max_(model_len|seq_len|prompt_tokens)|tokens_limit_reached",
    r"(maximum|max) (context|prompt|input|sequence|model) (len|size|token)|range of input length",
    r"too many ([a-z]+ ){0,2}tokens|too (large|long) for (the |this )?model",
    r"exceed.{0,60}token.limit|token.limit.{0,20}(exceed|reached)",
}
// The three parts of a sentence that tells of an overflow in other words.
patterns! { CONVERSATION: r"(\b|_)(prompts?|inputs?|conversation|context|messages?|history|sequence|total)(\b|_)|\brequests?\b|number of tokens" }
patterns! { EXCESS:
    r"too.(long|large|big)|exceed|(above|over|beyond) the|(not|cannot) fit|reduce the|shorten",
    r"\b(is|are|was) (longer|larger|greater|more) than|longer than|must (be|have) (<=|less|fewer|at most)",
}
patterns! { IN_TOKENS:
    r"\btokens\b|\btoken.(count|length)|(input|prompt|total|message)s?.(tokens?|length)|(length|size) of (the|your) (messages|prompt|input)",
    r"(prompt|input|conversation|context|messages|history|request)s?( is| are| was)? too.(long|big)",
    r"(prompt|input|conversation|context|history)( is| was)? (too.large|exceeds (the )?max|longer than)",
}
patterns! { PAYLOAD: r"request_too_large|(entity|payload|body|content|request)( size)?( is)? (too large|exceed)|body.{0,20}limit|exceeds # bytes" }
// One attachment or field over its own limit: a shorter history would not help.
patterns! { ONE_PART:
    r"(image|pdf|file|audio)[^.:]{0,30}(exceeds?|too large)",
    r"\b(string|array|name|id|description|url)( length)?( is)? (too long|exceeds|longer than)",
}

patterns! { LIMIT:
    r"(?:n_ctx|max input tokens)[=: ]+#",
    r"# maximum",
    r"[0-9] \+ [0-9,]+ > #",
    r"(?:context|model|max(?:imum)?.(?:allowed )?(?:prompt|input|seq|sequence)).?(?:length|window|size|limit|len)(?: of this model)?(?: is| of)?(?: only)?[:=]? ?\(?#",
    r"(?:limits?(?: of| is|:)|allowed(?: is|:)?|maximum(?: of| is|:)|max size:|must be <=|must have less than) \(?#",
    r"input length should be \[1, ?#|tokens? > #|# tokens? (?:limit|context)",
}
// Where a pattern captures two numbers, they are the input and the output.
patterns! { TOKENS:
    r"(?:n_prompt_tokens|, got)[=: ]+#",
    r"# \+ # >|given: # inputs tokens and # max_new|passed # input tokens and requested # output",
    r"too large: #.{0,100}request has # input",
    r"total of (?:at least )?#|total length #",
    r"(?:resulted in|requested(?: about| tokens|:)?|contains(?: at least)?|(?:request|prompt) has|too long:|keep the first|given:) \(?#",
    r"(?:token count|input length|input tokens|prompt length|prompt tokens|input|request|prompt)(?: of| is|:)? \(?#",
}
patterns! { OUTPUT_CAP:
    r"(?:> ?|at most |equal to |<= ?|\[1, ?|limit of |between [0-9]+ and |maximum(?: value)? (?:of|is) )#",
    r"to # \(exclusive\)",
}
patterns! { QUOTA_SIZES: r"limit:? #, (?:used:? [0-9]+, )?requested:? #" }
patterns! { DELAY: r"(?:retrydelay=|(?:retry|try again) (?:in|after) )((?:[0-9]+(?:\.[0-9]+)? ?(?:h|ms|m|s)[a-z]*)+)" }
// Gemini names a delay of seconds even for a quota that lasts the day, or that the account does not have.
patterns! { LASTING_QUOTA: r"quotaid=[a-z]*perday|limit: 0\b" }
patterns! { THINKING_SETTING: r"thinking|reasoning|effort|\b(none|minimal|low|medium|high|xhigh|max) is not supported" }
patterns! { NOT_TAKEN: r"support|invalid|unknown|unrecogni|unexpected|not (permitted|allowed|enabled)|(should|must) be (one|none|minimal|low|high)" }
patterns! { CHOICES: r"(?:\bsupported (?:values|levels)|\bvalid (?:values|levels)|one of|should be|must be)([^.]*)" }

pub fn classify(status: Option<u16>, body: &str) -> Refusal {
    let (message, details) = match parse_json::<Value>(body) {
        Ok(error) => describe(error.get(0).unwrap_or(&error)).unwrap_or_else(|| (one_line(body), String::new())),
        Err(_) => (one_line(body), String::new()),
    };
    of_words(status, message, &details)
}

/// An error that came in a reply with status 200, where OpenRouter gives the real status as its code.
pub(super) fn after_success(part: &Value) -> Refusal {
    let status = part["error"]["code"].as_u64().and_then(|code| code.try_into().ok());
    let (message, details) = describe(part).unwrap_or_else(|| ("the reply failed".to_owned(), String::new()));
    of_words(status, message, &details)
}

impl Refusal {
    /// The most output tokens that the model gives, if an [`ErrorClass::OutputLimit`] says so.
    pub fn output_cap(&self) -> Option<u32> {
        let text = normalise(&self.message);
        Some(numbers(&OUTPUT_CAP, &text)?[0] - u32::from(text.contains("(exclusive)"))).filter(|&cap| cap > 0)
    }

    /// Whether waiting cannot help: the account is out of funds, or one request is more than its whole quota.
    pub fn is_final(&self) -> bool {
        let text = normalise(&self.message);
        // Gemini words a limit per minute as it does a lack of funds, but names a delay.
        let lacks_funds = matches(&BILLING, &text) && self.retry_after.is_none();
        lacks_funds || numbers(&QUOTA_SIZES, &text).is_some_and(|sizes| sizes.get(1) > sizes.first())
    }

    /// If it is the thinking level that was refused: the levels that the provider lists instead, if any.
    pub fn thinking_levels(&self) -> Option<Vec<ThinkingLevel>> {
        let text = normalise(&self.message);
        if self.class != ErrorClass::Other || !matches(&THINKING_SETTING, &text) || !matches(&NOT_TAKEN, &text) {
            return None;
        }
        let choices = first_capture(&CHOICES, &text).unwrap_or_default();
        Some(choices.split(|c: char| !c.is_ascii_alphabetic()).filter_map(|word| word.parse().ok()).collect())
    }
}

fn of_words(status: Option<u16>, message: String, details: &str) -> Refusal {
    let text = normalise(&format!("{message} {details}"));
    let class = class_of(status, &text);
    let is_overflow = class == ErrorClass::ContextOverflow;
    let read = |patterns| numbers(patterns, &text).filter(|_| is_overflow);
    let tokens = read(&TOKENS).map(|counts| counts.into_iter().fold(0, u32::saturating_add));
    let delay = first_capture(&DELAY, &text).filter(|_| !matches(&LASTING_QUOTA, &text));
    let retry_after = delay.and_then(|delay| delay.parse::<SignedDuration>().ok()?.try_into().ok());
    Refusal { class, tokens, limit: read(&LIMIT).map(|limits| limits[0]), retry_after, message }
}

fn class_of(status: Option<u16>, text: &str) -> ErrorClass {
    let says = |patterns: &[Regex]| matches(patterns, text);
    match status {
        Some(401 | 402) => ErrorClass::Other,
        Some(429) => ErrorClass::RateLimit,
        _ if says(&RATE) => ErrorClass::RateLimit,
        _ if says(&SIGNATURE) => ErrorClass::Signature,
        _ if says(&OUTPUT) && !says(&WITH_INPUT) => ErrorClass::OutputLimit,
        _ if tells_of_overflow(text) && !says(&ONE_PART) => ErrorClass::ContextOverflow,
        Some(413) => ErrorClass::PayloadTooLarge,
        _ if says(&PAYLOAD) && !says(&ONE_PART) => ErrorClass::PayloadTooLarge,
        _ => ErrorClass::Other,
    }
}

/// Whether the error names the window, or one sentence says that the conversation is over some size in tokens.
fn tells_of_overflow(text: &str) -> bool {
    let says_so = |sentence| [&CONVERSATION, &EXCESS, &IN_TOKENS].into_iter().all(|part| matches(part, sentence));
    matches(&WINDOW, text) || text.split(". ").any(says_so)
}

/// The message in a JSON error, and the fields beside it that tell more.
fn describe(body: &Value) -> Option<(String, String)> {
    let error = if body["error"].is_object() { &body["error"] } else { body };
    let places = [&error["message"], &body["error"], &body["detail"], &body["detail"][0]["msg"], &error["code"], body];
    let mut message = places.into_iter().find_map(Value::as_str)?.to_owned();
    // OpenRouter passes on the words of the provider behind it.
    if let Some(raw) = error["metadata"]["raw"].as_str() {
        message = format!("{message}: {raw}");
    }
    // Google lists more under `details`.
    let listed = || error["details"].as_array().into_iter().flatten();
    let violations = listed().filter_map(|detail| detail["violations"].as_array()).flatten();
    let keys = ["type", "code", "n_prompt_tokens", "n_ctx", "retryDelay", "quotaId"];
    let details = [error].into_iter().chain(listed()).chain(violations).flat_map(|part| {
        keys.into_iter().filter(|key| !part[key].is_null()).map(|key| format!("; {key}={}", part[key]))
    });
    Some((one_line(&message), details.collect()))
}

fn one_line(text: &str) -> String {
    let text = &text[..text.floor_char_boundary(MAX_MESSAGE_BYTES)];
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join(" ")
}

fn normalise(text: &str) -> String {
    text.to_ascii_lowercase().replace(r"\u003e", ">").replace(['`', '"', '\'', '\\'], "")
}

fn matches(patterns: &[Regex], text: &str) -> bool {
    patterns.iter().any(|pattern| pattern.is_match(text))
}

fn first_capture<'a>(patterns: &[Regex], text: &'a str) -> Option<&'a str> {
    patterns.iter().find_map(|pattern| Some(pattern.captures(text)?.get(1)?.as_str()))
}

/// What the first pattern that matches captures, unless it starts with zero or is absurdly large.
fn numbers(patterns: &[Regex], text: &str) -> Option<Vec<u32>> {
    patterns.iter().find_map(|pattern| {
        let found = pattern.captures(text)?;
        let numbers = found.iter().skip(1).flatten().map(|number| number.as_str().replace(',', "").parse().ok());
        numbers.collect::<Option<Vec<u32>>>().filter(|numbers| numbers.first() > Some(&0))
    })
}
