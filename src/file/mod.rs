//! Input files: mapped bytes, and folders that read the same on disk and inside an archive.

mod bytes;
mod folder;

pub use bytes::Bytes;
pub use folder::Folder;

/// Escapes control characters, so that a name from a file cannot drive a terminal or end a line.
pub fn printable(name: &str) -> String {
    let mut text = String::with_capacity(name.len());
    for character in name.chars() {
        if character.is_control() {
            text.extend(character.escape_default());
        } else {
            text.push(character);
        }
    }
    text
}
