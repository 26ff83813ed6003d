//! `CONFIG GET` and `CONFIG SET`.

use ruddle_text::Glob;

use crate::Settings;
use crate::table::directive::{Access, Directive, inert_notices};

/// Whether the client may change protected settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protected {
    Allowed,
    Denied,
}

#[derive(Debug)]
pub struct Changed {
    pub settings: Settings,
    /// To be logged if the change is made.
    pub notices: Vec<String>,
}

/// Displays as Redis's error reply, without the `ERR`.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SetError {
    #[error("Unknown option or number of arguments for CONFIG SET - '{0}'")]
    Unknown(String),
    #[error("CONFIG SET failed (possibly related to argument '{name}') - {reason}")]
    Refused { name: String, reason: String },
}

impl SetError {
    pub fn refused(name: impl AsRef<[u8]>, reason: impl Into<String>) -> Self {
        SetError::Refused { name: String::from_utf8_lossy(name.as_ref()).into_owned(), reason: reason.into() }
    }
}

impl Settings {
    /// The value of one setting, by any of its names.
    pub fn get(&self, name: &[u8]) -> Option<Vec<u8>> {
        setting(name).map(|directive| directive.text(self))
    }

    /// Names and values of the settings that match any of the patterns. Old names count as settings of their own.
    pub fn matching<'a>(&self, patterns: impl IntoIterator<Item = &'a [u8]>) -> Vec<(&'static str, Vec<u8>)> {
        let patterns: Vec<_> = patterns.into_iter().collect();
        if let [name] = patterns[..]
            && let Some((name, directive)) = Directive::find_with_name(name)
            && directive.access != Access::FileOnly
        {
            return vec![(name, directive.text(self))];
        }
        let globs: Vec<Glob> = patterns.iter().copied().map(Glob::ignoring_case).collect();
        let settings = Directive::all().filter(|directive| directive.access != Access::FileOnly);
        settings
            .flat_map(|directive| directive.names().map(move |name| (name, directive)))
            .filter(|(name, directive)| match directive.access {
                Access::Hidden => patterns.iter().any(|pattern| pattern.eq_ignore_ascii_case(name.as_bytes())),
                _ => globs.iter().any(|glob| glob.matches(name.as_bytes())),
            })
            .map(|(name, directive)| (name, directive.text(self)))
            .collect()
    }

    /// These settings with all of the changes, or an error if any one is refused.
    pub fn changed(&self, changes: &[(&[u8], &[u8])], protected: Protected) -> Result<Changed, SetError> {
        let mut directives = Vec::new();
        for (index, &(name, _)) in changes.iter().enumerate() {
            let directive = setting(name).ok_or_else(|| SetError::Unknown(String::from_utf8_lossy(name).into()))?;
            if directive.access == Access::Immutable {
                return Err(SetError::refused(name, "can't set immutable config"));
            }
            if directive.access == Access::Protected && protected == Protected::Denied {
                return Err(SetError::refused(name, "can't set protected config"));
            }
            if changes[..index].iter().any(|(earlier, _)| earlier.eq_ignore_ascii_case(name)) {
                return Err(SetError::refused(name, "duplicate parameter"));
            }
            directives.push(directive);
        }
        let mut settings = self.clone();
        for (directive, &(name, value)) in directives.iter().zip(changes) {
            let assigned = directive.assign_text(&mut settings, value);
            assigned
                .and_then(|()| directive.check_supported(&settings))
                .map_err(|reason| SetError::refused(name.to_ascii_lowercase(), reason))?;
        }
        Ok(Changed { settings, notices: inert_notices(directives) })
    }
}

fn setting(name: &[u8]) -> Option<&'static Directive> {
    Directive::find(name).filter(|directive| directive.access != Access::FileOnly)
}
