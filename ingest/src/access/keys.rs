//! The keys of backends and operators.

use anyhow::bail;
use subtle::ConstantTimeEq;

use crate::settings::IngestSettings;

/// Each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Read,
    Write,
    Admin,
}

impl Level {
    /// Reads the role that a route names in the OpenAPI document. Any other closes the route to all but admins.
    pub fn from_role(role: Option<&str>) -> Self {
        match role {
            Some("read") => Self::Read,
            Some("write") => Self::Write,
            _ => Self::Admin,
        }
    }
}

pub struct ApiKeys(Vec<(String, Level)>);

impl ApiKeys {
    pub fn new(settings: &IngestSettings) -> anyhow::Result<Self> {
        let (mut keys, mut named) = (Vec::new(), None);
        for (variable, list, level) in [
            ("LIKESTREAM_READ_KEYS", &settings.read_keys, Level::Read),
            ("LIKESTREAM_API_KEYS", &settings.api_keys, Level::Write),
            ("LIKESTREAM_ADMIN_KEYS", &settings.admin_keys, Level::Admin),
        ] {
            let Some(list) = list else { continue };
            named = Some(variable);
            for key in list.expose().split(',').map(str::trim).filter(|key| !key.is_empty()) {
                if !key.bytes().all(|byte| byte.is_ascii_graphic()) {
                    bail!(
                        "{variable} holds a key with a space or a character outside ASCII; separate keys by commas"
                    );
                }
                keys.push((key.to_owned(), level));
            }
        }
        if let Some(variable) = named.filter(|_| keys.is_empty()) {
            bail!(
                "{variable} is set but holds no key, which would leave the API open; give a key or leave it out"
            );
        }
        Ok(Self(keys))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn level_of(&self, given: &str) -> Option<Level> {
        // Every key is compared in full, so the time taken tells nothing of their content.
        let matching = self.0.iter().filter(|(key, _)| key.as_bytes().ct_eq(given.as_bytes()).into());
        matching.map(|(_, level)| *level).max()
    }
}
