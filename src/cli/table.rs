//! The options that choose a table's fields and format.

use auxtrace::TableFormat;

#[derive(clap::Args)]
pub struct TableArgs {
    /// Print just these fields; as text, they are separated by one space
    #[arg(short = 'F', long, value_name = "FIELDS", value_delimiter = ',')]
    pub fields: Vec<String>,

    /// How to write the rows
    #[arg(long, ignore_case = true, default_value = "text")]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Csv,
    Jsonl,
}

impl TableArgs {
    pub fn format(&self) -> TableFormat {
        match self.format {
            Format::Text => TableFormat::Text,
            Format::Csv => TableFormat::Csv,
            Format::Jsonl => TableFormat::Jsonl,
        }
    }
}
