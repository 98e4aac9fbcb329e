//! Moves sessions in and out of a state folder: import, export and backup.

mod backup;
mod draft;
mod export;
mod import;
mod queue;
mod report;
mod transfers;
mod tuning;

pub use backup::{BackupOptions, BackupReport};
pub use export::{ExportOptions, ExportReport, write_transcript};
pub use import::{CarriedSettings, ImportOptions, ImportReport, Imported, Outcome};
pub use report::{Failure, Omission};
pub use transfers::Transfers;
