//! The fitted numbers of the token estimate and of its calibration.

// The estimate.

/// Role markers and separators around one message.
pub const PER_MESSAGE: u32 = 5;
/// The wrapper and the id of one tool call.
pub const PER_CALL: u32 = 6;
/// Providers scale an image down to about this, whatever its size in bytes.
pub const PER_IMAGE: u32 = 1600;
/// The weights are whole numbers, so that a sum is exact and quick.
pub const UNIT: u64 = 100;
/// Hundredths of a token for each byte of UTF-8. A lead byte pays for its whole character.
pub const WEIGHTS: [u8; 256] = {
    let mut weights = [0; 256];
    let mut byte = 0;
    while byte < 256 {
        weights[byte] = match byte as u8 {
            b'a'..=b'z' | b' ' => 29,
            b'A'..=b'Z' => 34,
            b'0'..=b'9' => 50,
            0..=0x7f => 40,
            0x80..=0xbf => 0,
            // Accented Latin, Greek, Cyrillic, Hebrew, Arabic.
            0xc0..=0xdf => 60,
            // Indic scripts and Thai.
            0xe0 => 90,
            // Chinese, Japanese, Korean, symbols.
            0xe1..=0xef => 115,
            // Emoji and rare ideographs.
            0xf0..=0xff => 250,
        };
        byte += 1;
    }
    weights
};

// The calibration.

/// The weight, in tokens, of the belief that the estimate is right.
pub const PRIOR: f64 = 500.0;
/// How much earlier growth still counts after each call.
pub const MEMORY: f64 = 0.9;
/// No tokenizer is this much more or less frugal than the estimate.
pub const RATIOS: (f64, f64) = (0.5, 3.0);
/// Just under the most frugal tokenizer: a report below this share of the estimate is of a request cut short.
pub const TRUNCATED_RATIO: f64 = 0.45;
/// In a smaller request, fixed overheads swamp the ratio, and no server's window is so small.
pub const TRUNCATION_FLOOR: u32 = 1500;
