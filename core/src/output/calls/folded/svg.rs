//! Flame graphs.

use std::io::{self, BufWriter, Write};

use inferno::flamegraph;

use super::Folded;

impl Folded {
    /// Writes a flame graph, as SVG. It fails if there is no stack.
    pub fn write_svg(&self, out: &mut impl Write) -> io::Result<()> {
        self.draw(out)
    }

    fn draw(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut options = flamegraph::Options::default();
        options.title =
            format!("{} by call stack", self.event.as_deref().unwrap_or("Instructions"));
        options.count_name = if self.event.is_some() { "events" } else { "instructions" }.into();
        options.deterministic = true;
        let mut text = Vec::new();
        self.write(&mut text)?;
        let lines: Vec<_> = String::from_utf8_lossy(&text).lines().map(for_inferno).collect();
        drop(text);
        // inferno writes each XML token by itself.
        let mut out = BufWriter::new(out);
        flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), &mut out)?;
        out.flush()
    }
}

/// To inferno, a line that starts `# ` is a comment, and a number that ends a name is a count.
fn for_inferno(line: &str) -> String {
    let (stack, count) = line.rsplit_once(' ').unwrap_or_default();
    let last_word = stack.rsplit(' ').next().unwrap_or(stack);
    let misleads =
        stack.starts_with('#') || last_word.chars().all(|it| it == '.' || it.is_ascii_digit());
    if misleads { format!("{} {count}", stack.replace(' ', "\u{a0}")) } else { line.into() }
}
