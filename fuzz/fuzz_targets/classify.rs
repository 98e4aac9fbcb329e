//! Any error body gets a class and a short message, and only an overflow has sizes.

#![no_main]

use tersely_formats::wire::{ErrorClass, classify};

libfuzzer_sys::fuzz_target!(|body: &str| {
    for status in [None, Some(400), Some(413), Some(429), Some(500)] {
        let refusal = classify(status, body);
        assert!(refusal.message.len() < 1300);
        assert!(refusal.class == ErrorClass::ContextOverflow || refusal.tokens.or(refusal.limit).is_none());
        assert_ne!(refusal.output_cap(), Some(0));
        refusal.is_final();
    }
});
