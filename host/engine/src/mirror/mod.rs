//! Keeps a copy of histories that clients own and send whole, so that summaries can hang on them.

mod altered;
mod ids;
mod matching;
mod requests;
mod splice;

pub use ids::{message_id, short_id};
pub use matching::unreadable_message;
pub use requests::{Matched, Mirror, MirroredRequest, RequestRole};
