//! Each line is one event's data. A reply that is accepted can be stored and sent again in each API.

#![no_main]

use std::sync::Arc;

use tersely_formats::wire::{Api, Request};
use tersely_transcript::{Entry, Message, Transcript, View};

libfuzzer_sys::fuzz_target!(|events: &str| {
    for api in Api::ALL {
        let mut assembler = api.assembler();
        let failed = events.lines().any(|data| assembler.feed(data).is_err());
        let streamed = assembler.finish();
        assert!(!failed || streamed.is_err(), "a stream with an error became a reply");
        streamed.into_iter().chain(api.decode_reply(events.as_bytes())).for_each(store_and_send);
    }
});

fn store_and_send(reply: Message) {
    let mut transcript = Transcript::default();
    let stored = serde_json::to_string(&Entry::with_id("reply".into(), String::new(), reply)).unwrap();
    transcript.append(serde_json::from_str(&stored).expect("a stored reply can be loaded"));
    let messages: Vec<Arc<Message>> = View::of(&transcript.live()).messages();
    for api in Api::ALL {
        api.encode_request(&Request { messages: messages.clone(), ..Request::default() });
    }
}
