//! Whatever is read as a transcript can be stored, sent in each API, and exported without loss.

#![no_main]

use tersely_formats::files::{self, PiReader, PiWriter};
use tersely_formats::wire::Api;
use tersely_transcript::{Entry, View};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(streamed) = PiReader::new(bytes) {
        streamed.for_each(drop);
    }
    let Ok(files::Reading { transcript, .. }) = files::read(bytes) else { return };
    for entry in transcript.entries() {
        let stored = serde_json::to_string(entry).unwrap();
        let loaded: Entry = serde_json::from_str(&stored).expect("a stored entry can be loaded");
        assert_eq!((&loaded.id, &loaded.parent_id), (&entry.id, &entry.parent_id));
    }

    let live = transcript.live();
    for api in Api::ALL {
        api.encode_context(&View::of(&live).messages());
    }
    files::originals(&transcript);

    let mut file = Vec::new();
    let mut writer = PiWriter::new(&transcript.header, &live, &mut file).unwrap();
    transcript.entries().iter().for_each(|entry| writer.write(entry).unwrap());
    writer.finish().unwrap();
    let exported = files::read(&file).expect("an export can be read").transcript;
    assert!(exported.entries().len() >= transcript.entries().len(), "the export lost entries");
});
