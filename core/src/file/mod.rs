//! Files: mapped bytes, folders that read the same on disk and inside an archive, and where outputs go.

mod bytes;
mod destination;
mod folder;
mod mapped;
mod watch;

pub use bytes::Bytes;
pub use destination::Destination;
pub use folder::Folder;
pub use watch::Inputs;
pub(crate) use watch::note_failure;

/// Escapes what is not text, so that a name from a file cannot drive a terminal, end or reorder a
/// line, or spoil XML.
pub fn printable(name: &str) -> String {
    let mut text = String::with_capacity(name.len());
    for character in name.chars() {
        // Line separators and overrides of direction; isolates; the two that XML forbids.
        let is_hazard = matches!(
            character,
            '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}'
        );
        if is_hazard || character.is_control() {
            text.extend(character.escape_default());
        } else {
            text.push(character);
        }
    }
    text
}
