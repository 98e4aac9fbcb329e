//! What one model takes where servers of the same API differ: a guess at first, corrected by refusals.

use tersely_formats::wire::{Api, ErrorClass, Refusal, Request, ThinkingLevel};

use crate::{Target, catalogue};

/// Each field is unset until a refusal has shown it.
#[derive(Debug, Clone, Default)]
pub struct Dialect {
    max_completion_tokens: Option<bool>,
    returns_all_reasoning: Option<bool>,
    thinking_levels: Option<Vec<ThinkingLevel>>,
}

impl Dialect {
    pub fn apply(&self, request: &mut Request, target: &Target) {
        request.max_completion_tokens =
            self.max_completion_tokens.unwrap_or(target.provider.address.host() == "api.openai.com");
        request.returns_all_reasoning = self.returns_all_reasoning.unwrap_or(target.id().starts_with("deepseek-"));
        request.thinking = request.thinking.map(|level| level.clamped_to(self.thinking_levels(target)));
    }

    /// Takes in what a refusal of `request` shows. Returns whether the request would now differ.
    pub fn correct(&mut self, refusal: &Refusal, request: &Request, target: &Target) -> bool {
        let names = |field| {
            target.api() == Api::OpenAiCompletions
                && refusal.class == ErrorClass::Other
                && refusal.message.contains(field)
        };
        if names("max_completion_tokens") && request.max_tokens.is_some() {
            self.max_completion_tokens = Some(!request.max_completion_tokens);
        } else if names("reasoning_content") && !request.tools.is_empty() {
            self.returns_all_reasoning = Some(!request.returns_all_reasoning);
        } else if let Some(sent) = request.thinking.filter(|&level| level != ThinkingLevel::Off)
            && let Some(mut levels) = refusal.thinking_levels()
        {
            // A model that thinks at all takes the middle levels, so their refusal rules out the rest too.
            if levels.is_empty() && !(ThinkingLevel::Low..=ThinkingLevel::High).contains(&sent) {
                levels = self.thinking_levels(target).to_vec();
            }
            levels.retain(|&level| level != sent);
            self.thinking_levels = Some(levels);
        } else {
            return false;
        }
        true
    }

    fn thinking_levels(&self, target: &Target) -> &[ThinkingLevel] {
        let reasons = target.settings().and_then(|model| model.reasoning);
        if reasons == Some(false) {
            return &[];
        }
        let catalogued =
            catalogue::thinking_levels(target.id()).filter(|levels| reasons.is_none() || !levels.is_empty());
        self.thinking_levels.as_deref().or(catalogued).unwrap_or(&ThinkingLevel::EFFORTS)
    }
}
