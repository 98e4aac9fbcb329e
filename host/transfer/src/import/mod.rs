//! Takes sessions in from files and from OpenClaw. A source is only ever read.
//!
//! | module | job |
//! | --- | --- |
//! | `importer` | takes a path, an upload or the agents' own folders through these steps |
//! | `folder`, `earlier`, `openclaw` | find the transcripts, and the key of each |
//! | `source` | reads one in batches |
//! | `place`, `row` | decide where it goes, and with what row |
//! | `transcript` | stores it, atomically and once |
//! | `settings` | carries over the settings that apply |

mod earlier;
mod folder;
mod importer;
mod item;
mod openclaw;
mod place;
mod row;
mod settings;
mod source;
mod transcript;

pub(crate) use earlier::RESET_STAMP;
pub(crate) use folder::ROWS_FILE;
pub(crate) use importer::Importer;
pub use importer::{ImportOptions, ImportReport};
pub(crate) use place::CLAIM;
pub(crate) use row::{safe_id, to_openclaw};
pub use settings::CarriedSettings;
pub use transcript::{Imported, Outcome};
