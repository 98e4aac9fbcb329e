//! Reads a component's bytes from its source.

use std::borrow::Cow;
use std::fs;

use crate::source::{BUNDLED, MAX_COMPONENT_MB};
use crate::{LoadFault, Source};

impl Source {
    /// The bytes, if they start as a component's do.
    pub fn read(&self) -> Result<Cow<'static, [u8]>, LoadFault> {
        let path = match self {
            Self::File(path) => path,
            Self::Bundled(id) => {
                let found = BUNDLED.iter().find(|(name, _)| name == id);
                return found.map(|&(_, bytes)| bytes.into()).ok_or(LoadFault::Unreadable("there is none".into()));
            }
        };
        let file = fs::metadata(path)?;
        if !file.is_file() {
            return Err(LoadFault::Unreadable("it is not a file".into()));
        }
        if file.len() > MAX_COMPONENT_MB << 20 {
            return Err(LoadFault::TooLarge);
        }
        let bytes = fs::read(path)?;
        match bytes.get(..8) {
            Some([0, b'a', b's', b'm', _, _, 1, 0]) => Ok(bytes.into()),
            Some([0, b'a', b's', b'm', ..]) => Err(LoadFault::CoreModule),
            _ => Err(LoadFault::NotWasm),
        }
    }
}
